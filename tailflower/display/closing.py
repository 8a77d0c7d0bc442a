"""Tables of scores: at the end of a run, and for `evaluate`."""

from collections.abc import Mapping, Sequence
from typing import Any

from tailflower.display.terminal import plain_console, show_table, written_scores
from tailflower.result import Result
from tailflower_core.text import printable

Rows = list[tuple[str, Mapping[str, Any]]]


def show_result(result: Result) -> None:
    summary, console = result.summary, plain_console()
    before, sites = summary["before_relabel"], summary["sites"] or {}
    moved = (result.simulation or {}).get("share_moved")
    change = "re-labeling" if moved != 0 else "the rate cut"
    tested = summary["scored_on"] == "test"
    rows: Rows = []
    if before:
        rows.append((f"Before {change} (round {before['round']})", before))
    if summary["rounds"]:
        title = f"After {change}" if before else "Global model"
        rows.append((f"{title} (round {summary['rounds']})", summary["test"]))
    local: Rows = [
        (f"{model.capitalize()} model (mean of sites)", sites[model])
        for model in (("global", "personal") if tested else ("personal",))
        if sites.get(model)
    ]
    if tested:
        _show("Test set", rows)
    _show("Sites' held-out data", local if tested else rows + local)
    if moved:
        console.print(f"FedReLa moved {moved:.1%} of the training labels.")
    console.print(printable(f"The run is in {result.folder}"))
    if (report := result.folder / "report.html").exists():
        console.print(printable(f"Its report is {report}"))


def show_scores(scores: Mapping[str, Any], classes: Sequence[str]) -> None:
    _show("", [("All rows", scores)])
    if "confusion" in scores:
        sizes, calls = (
            map(sum, scores["confusion"]),
            map(sum, zip(*scores["confusion"], strict=True)),
        )
        rows = [
            [name, f"{size:,}", _share(hits[c], size), _share(hits[c], called)]
            for c, (name, size, called, hits) in enumerate(
                zip(classes, sizes, calls, scores["confusion"], strict=True)
            )
        ]
        show_table(["Class", "Rows", "Recall", "Precision"], rows)


def _share(part: int, whole: int) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def _show(heading: str, rows: Rows) -> None:
    written = [(title, written_scores(scores)) for title, scores in rows]
    if columns := list(dict.fromkeys(name for _, scores in written for name in scores)):
        cells = [[title, *(scores.get(name, "-") for name in columns)] for title, scores in written]
        show_table([heading, *columns], cells)
