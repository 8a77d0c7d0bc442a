"""Who took part in a run, what each holds, and the bytes and the time that it took."""

from collections import Counter

import numpy as np

from tailflower.report import axes, maps
from tailflower.report.attendance import Attendance, by_site
from tailflower.report.curves import loss_curve, round_axis
from tailflower.report.findings import MEASURES
from tailflower.report.markup import Content, Html, figure, long_table, named, shortened, tag, tiles
from tailflower.report.plots import Line, legend, line_chart, swatch
from tailflower.report.run_facts import Run
from tailflower.report.wording import NONE, percent, size, some_names, time_taken
from tailflower_core.array_types import Floats
from tailflower_core.data.names import counted, natural_order


def site_sizes(run: Run) -> dict[str, int | None]:
    """Every site that the run knows of, the largest first. A server knows not every size."""
    sizes: dict[str, int | None] = dict.fromkeys(
        [*by_site(run.attendance.left_out), *run.sites.each, *run.sites.missed]
    )
    sizes |= run.attendance.samples
    if run.truth:
        sizes |= {name: sum(counts) for name, counts in run.truth.class_counts.items()}
    return dict(sorted(sizes.items(), key=lambda site: (-(site[1] or 0), natural_order(site[0]))))


def holdings(run: Run, sites: list[str]) -> Html | None:
    """The client-by-class map."""
    if run.truth is None:
        return None
    by_name = run.truth.degree_totals or run.truth.class_counts
    held = np.array([by_name[site] for site in sites if site in by_name], np.float64)
    order = np.argsort(-held.sum(0), kind="stable")
    held, names = held[:, order], [run.classes[n] for n in order]
    kind = "class" if run.classifies else "label"
    title = f"Who holds which {kind}"
    caption = "Training samples" if run.classifies else "Summed degrees"
    caption += f" by site and {kind}, the largest first. Only a simulation knows this."
    blocks = maps.pooled(held)
    shades = np.log1p(blocks) / np.log1p(blocks.max())
    if maps.fits_a_table(held):
        return figure(title, caption, maps.shaded_table(sites, names, held, shades, ""))
    x = axes.counting(f"{kind}, by rank in size", len(names))
    shown = maps.picture(title, x, sites, "site, by rank in size", {"blue": shades})
    caption += f" Colour is logarithmic, up to {blocks.max():,.0f}."
    return figure(title, caption + maps.pooling_remark(held), shown)


def site_list(run: Run, sizes: dict[str, int | None]) -> Html | None:
    attendance, each = run.attendance, run.sites.each
    accepted, left_out = by_site(attendance.accepted), by_site(attendance.left_out)
    key = "accuracy" if run.classifies else "chebyshev"
    models = [m for m in ("global", "personal") if any(key in s.get(m, ()) for s in each.values())]

    def row(site: str) -> list[Content]:
        scores = [each.get(site, {}).get(model, {}).get(key) for model in models]
        sent = f"{accepted[site]:,}", f"{left_out[site]:,}", size(attendance.bytes_from[site])
        return [
            named(site),
            NONE if sizes[site] is None else f"{sizes[site]:,}",
            *(sent if run.federated else ()),
            *(percent(s) if run.classifies or s is None else f"{s:.4f}" for s in scores),
        ]

    headings = ["Site", "Samples", *(("Rounds", "Left out", "Sent") if run.federated else ())]
    headings += [f"{model.title()} model" for model in models]
    caption = "The largest first."
    if models:
        measure = "accuracy" if run.classifies else f"{MEASURES[key][0]} distance"
        caption += f" A model's figure is its {measure} on the site's own held-out data."
    return figure("Every site", caption, long_table(headings, list(sizes), row)) if sizes else None


def participation(run: Run, sites: list[str]) -> Content:
    attendance = run.attendance
    if not attendance.rounds:
        return None
    taken, missed = by_site(attendance.accepted).total(), by_site(attendance.left_out).total()
    seconds, failed = sum(attendance.seconds.values()), attendance.failed_attempts
    facts = [
        ("Rounds", f"{run.done:,}", counted(failed, "failed attempt") if failed else ""),
        ("Replies used", f"{taken:,}", f"{missed:,} left out"),
        ("Sent to sites", size(attendance.bytes_down.total()), "in training rounds"),
        ("Sent by sites", size(attendance.bytes_up.total()), "in training rounds"),
        ("Time", time_taken(seconds), f"{time_taken(seconds / len(attendance.seconds))} a round"),
    ]
    x = round_axis(run)
    traffic = [
        Line("to the sites", "head", attendance.bytes_down),
        Line("from the sites", "medium", attendance.bytes_up),
    ]
    y = axes.from_zero("", [*attendance.bytes_down.values(), *attendance.bytes_up.values()], size)
    sent = line_chart("Bytes", x, y, traffic)
    y = axes.from_zero("", attendance.seconds.values(), lambda seconds: f"{seconds:g} s")
    took = line_chart("Time", x, y, [Line("time", "plain", attendance.seconds)])
    charts = (
        figure("Bytes", "Of all messages in a round.", sent),
        figure("Time", "Of a round, with its scoring.", took),
        loss_curve(run),
    )
    return tiles(facts), _who_when(run, sites), _reasons(attendance), tag("div.pair", charts)


def _who_when(run: Run, sites: list[str]) -> Html | None:
    attendance, row_of = run.attendance, {site: row for row, site in enumerate(sites)}
    if not sites:
        return None
    used_all = by_site(attendance.accepted).total() == len(sites) * attendance.rounds
    if used_all and not attendance.reasons:
        return tag(
            "p", "Each site listed above took part in every round, and every reply was used."
        )
    columns = -(-attendance.rounds // attendance.span)

    def matrix(counts: dict[int, Counter[str]]) -> Floats:
        cells = np.zeros((len(sites), columns))
        for column, of_site in counts.items():
            cells[[row_of[site] for site in of_site], column] = list(of_site.values())
        return cells

    rounds_in = np.diff(np.minimum(np.arange(columns + 1) * attendance.span, attendance.rounds))
    possible = maps.pooled(np.ones((len(sites), 1)) * rounds_in)
    used, refused = (
        maps.pooled(matrix(counts)) / possible
        for counts in (attendance.accepted, attendance.left_out)
    )
    # One refusal must show among the many replies that share its cell.
    layers = {"blue": 0.7 * used, "orange": np.where(refused > 0, refused.clip(min=0.7), 0)}
    title, caption = "Who took part when", "A row for each site, the largest first."
    if attendance.span > 1 or len(sites) > maps.MOST_PIXELS:
        caption += " Neighbours share a cell."
    keys = swatch("used", "reply used"), swatch("refused", "left out"), swatch("idle", "not asked")
    x = axes.counting("round", attendance.rounds)
    shown = maps.picture(title, x, sites, "site, by rank in size", layers)
    return figure(title, caption, shown, legend(keys))


def _reasons(attendance: Attendance) -> Html | None:
    reasons = attendance.reasons
    listed = long_table(
        ("Reason", "Sites", "Replies"),
        sorted(reasons, key=lambda reason: -reasons[reason].total()),
        lambda reason: (
            shortened(reason, 200),
            some_names([site for site, _ in reasons[reason].most_common()], 3),
            f"{reasons[reason].total():,}",
        ),
        words=2,
    )
    return figure("Why replies were left out", "The commonest first.", listed) if reasons else None
