"""A site's local report: all that needs its labels, and so never goes to the server."""

import csv
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import Field

from client.app import SENT
from client.site import SCORES
from client.state import History, relabel_record
from tailflower.report import class_figures, gallery, label_figures
from tailflower.report.class_scores import ClassScores
from tailflower.report.findings import (
    Findings,
    class_findings,
    distribution_findings,
    point,
    verdict,
)
from tailflower.report.markup import Content, Html, figure, long_table, named, page, section
from tailflower.report.stored import GALLERY_SIZE, Moved, Scores, Stored, evenly_spaced
from tailflower.report.wording import percent, size, some_names
from tailflower_core.data.imbalance import frequency_groups
from tailflower_core.data.names import counted
from tailflower_core.errors import InputError
from tailflower_core.files import read_lines
from tailflower_core.text import spreadsheet_text


class SiteScores(Stored):
    round: int
    task: str
    classes: list[str]
    class_counts: list[int]
    shared: Scores | None = Field(default=None, alias="global")
    personal: Scores | None = None


def site_page(folder: Path, *, with_gallery: bool) -> str:
    site = SiteScores.read(folder / SCORES)
    if site is None:
        raise InputError(f"{folder} has no {SCORES}. A site writes it when its run has finished.")
    scores, classifies = site.shared or site.personal or {}, site.task == "classification"
    model = "The global model" if site.shared else "This site's own model"
    where = "this site's held-out data"
    details: Content = None
    if not scores:
        findings = Findings("This site held no data out, so it has no scores.", None, [])
    elif classifies:
        findings, details = _classes(site, scores, model, where)
    else:
        findings = distribution_findings(scores, None, model, where)
        models = {"Global model": site.shared, "Personal model": site.personal}
        labels = label_figures.by_label(site.classes, scores, None)
        details = section("Measures and labels", label_figures.measure_list(models), labels)

    moves = sorted(_moves(folder, site.round), key=lambda move: (move.original, move.new))
    if moves:
        share = percent(len(moves) / sum(site.class_counts))
        moved = f"This site trained with {len(moves):,} of its labels moved ({share})."
        findings.points.append(point("Re-labeling.", moved))
    flows = Counter((move.original, move.new) for move in moves).most_common(gallery.FLOWS_LISTED)
    samples = [moves[n] for n in evenly_spaced(len(moves), GALLERY_SIZE * with_gallery)]
    relabeled = gallery.relabeling(len(moves), [(*pair, n) for pair, n in flows], samples, None)

    held = "its class counts and scores" + ", and the names of some samples" * bool(samples)
    notice = point("This report stays at the site.", f"The server never gets it. It holds {held}.")
    # A simulated site has one folder; a real one has a folder in its home for each experiment.
    simulated = (folder / SENT).exists()
    subtitle = f"{counted(sum(site.class_counts), 'training sample')} · "
    subtitle += f"the model of round {site.round:,}" if site.round else "trained alone"
    return page(
        f"Local report: {unquote(folder.name) if simulated else f'experiment {folder.name}'}",
        subtitle,
        verdict(findings, notice),
        details,
        section("Re-labeling", relabeled),
        section("What left this site", _sent((folder if simulated else folder.parent) / SENT)),
    )


def _classes(site: SiteScores, values: Scores, model: str, where: str) -> tuple[Findings, Content]:
    counts = site.class_counts
    held = {
        group: [n for n in members if counts[n]]
        for group, members in frequency_groups(counts).items()
    }
    scores = ClassScores(site.classes, values, counts, held, only_present=True)
    findings, personal = class_findings(scores, model, where), None
    if site.shared and site.personal:
        personal = ClassScores(site.classes, site.personal, counts, held)
        own = personal.numbers
        findings.points.append(
            point(
                "The personal model",
                f"is right on {percent(own['accuracy'])} of the same data, and has a balanced "
                f"accuracy of {percent(own['balanced_accuracy'])}.",
            )
        )
    if absent := [name for n, name in enumerate(site.classes) if n not in scores.order]:
        lead = f"This site has no samples of {counted(len(absent), 'class', 'classes')},"
        findings.points.append(point(lead, "so nothing here covers ", some_names(absent), "."))
    return findings, section(
        "Class by class, grouped by their size at this site",
        class_figures.recall_by_size(scores),
        class_figures.class_list(scores, personal),
        class_figures.confusion(scores),
    )


def _moves(folder: Path, round_: int) -> Iterator[Moved]:
    """The moves that stood at the end: a later re-labeling replaces an earlier one."""

    def text(cell: str) -> str:
        return cell[1:] if cell and spreadsheet_text(cell[1:]) == cell else cell

    last = History(folder, "labels").newest(round_)
    if last is None:
        return
    path = relabel_record(folder, last)
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for row in csv.DictReader(file):
                yield Moved(
                    name=text(row["name"]) or f"sample {int(row['row']) + 1}",
                    original=text(row["original"]),
                    new=text(row["new"]),
                    probability=float(row["probability"]),
                )
    except (KeyError, ValueError, TypeError, csv.Error):
        raise InputError(f"{path} is not as the site wrote it. Restore it from a copy.") from None


def _sent(ledger: Path) -> Html | None:
    times: Counter[tuple[str, str]] = Counter()
    messages = total = 0
    for record in read_lines(ledger):
        messages, total = messages + 1, total + record["bytes"]
        times.update(_contents(record))
    caption = f"{counted(messages, 'message')} and {size(total)}, in all runs that this site has "
    caption += "joined. Weights can still reveal things about the data that they were trained on."
    listed = long_table(
        ("Name", "What it is", "Times sent"),
        list(times),
        lambda item: (named(item[0], 60), item[1], f"{times[item]:,}"),
        words=2,
    )
    return figure("Everything that was sent", caption, listed) if messages else None


def _contents(record: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, array in record.get("arrays", {}).items():
        yield name, f"{' x '.join(f'{side:,}' for side in array['shape'])} of {array['dtype']}"
    for name, value in record.get("values", {}).items():
        many = isinstance(value, Sequence) and not isinstance(value, str)
        yield name, counted(len(value), "value") if many else "one value"
    if "error" in record:
        yield "error", "a code and a reason"
