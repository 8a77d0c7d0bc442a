"""The table at the end of a run."""

from rich import box
from rich.table import Table

from tailflower.display.terminal import plain_console, written_scores
from tailflower.result import Result
from tailflower_core.text import printable


def show_result(result: Result) -> None:
    summary, console = result.summary, plain_console()
    before, sites = summary["before_relabel"], summary["sites"] or {}
    moved = (result.simulation or {}).get("share_moved")
    change = "re-labeling" if moved != 0 else "the rate cut"
    where = "Test set" if summary["scored_on"] == "test" else "Sites' own data"
    rows = []
    if before:
        rows.append((f"Before {change} (round {before['round']})", before))
    if summary["rounds"]:
        title = f"After {change}" if before else "Global model"
        rows.append((f"{title} (round {summary['rounds']})", summary["test"]))
    elif summary["scored_on"] == "test":
        rows.append(("Sites' models (mean)", summary["test"]))
    local = [
        (f"{model.capitalize()} model (mean of sites)", sites[model])
        for model in ("global", "personal")
        if sites.get(model) and (model == "personal" or summary["scored_on"] == "test")
    ]
    for heading, part in ((where, rows), ("Sites' own data", local)):
        written = [(title, written_scores(scores)) for title, scores in part]
        if columns := list(dict.fromkeys(name for _, scores in written for name in scores)):
            table = Table(heading, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
            for column in columns:
                table.add_column(column, justify="right")
            for title, scores in written:
                table.add_row(title, *(scores.get(column, "-") for column in columns))
            console.print(table, soft_wrap=False)
    if moved:
        console.print(f"FedReLa moved {moved:.1%} of the training labels.")
    console.print(printable(f"The run is in {result.folder}"))
