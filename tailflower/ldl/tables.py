"""The paper's tables, as Markdown and CSV."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path

from ildl_local.metrics import HIGHER_IS_BETTER
from tailflower.ldl.comparison import Comparison
from tailflower_core.files import write_atomically
from tailflower_core.text import printable, spreadsheet_text

TITLES = {
    "chebyshev": "Chebyshev",
    "clark": "Clark",
    "canberra": "Canberra",
    "kl": "KL",
    "cosine": "Cosine",
    "intersection": "Intersection",
    "euclidean": "Euclidean",
    "euclidean_tail": "Euclidean, tail",
    "euclidean_head": "Euclidean, head",
}
_MARKS = {"better": " •", "worse": " ◦", "": ""}


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Padded, so that it reads well in a terminal too."""
    lines = [header, *rows]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, line, widths))} |\n" for line in lines)


def markdown_text(text: str) -> str:
    return re.sub(r"[\\`*|<>\[\]&~]|\b_|_\b", r"\\\g<0>", printable(text))


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(
        [spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row]
        for row in (header, *rows)
    )
    write_atomically(path, text.getvalue())


def legend(comparison: Comparison) -> str:
    return (
        f"Mean ± standard deviation over the splits; the best is bold. • {comparison.reference} is "
        f"better, ◦ {comparison.reference} is worse (two-tailed paired t-test, p < 0.05).\n"
    )


def metric_table(comparison: Comparison, metric: str) -> str:
    """A row for each method, and a column for each data set that has the metric."""
    data_sets = comparison.data_sets_with(metric)

    def cell(data_set: str, method: str) -> str:
        text = "{:.4f} ± {:.4f}".format(*comparison.spread(data_set, method, metric))
        best = comparison.ranks(data_set, metric)[method] == 1
        verdict = comparison.paired_test(data_set, comparison.reference, method, metric).verdict
        return (f"**{text}**" if best else text) + _MARKS[verdict]

    ranks = comparison.average_ranks(metric)
    rows = (
        [method, *(cell(data_set, method) for data_set in data_sets), f"{ranks[method]:.2f}"]
        for method in comparison.methods
    )
    arrow = "↑" if metric in HIGHER_IS_BETTER else "↓"
    header = ["Method", *map(markdown_text, data_sets), "Average rank"]
    return f"## {TITLES[metric]} {arrow}\n\n{markdown(header, rows)}"


def write_tables(folder: Path, comparison: Comparison, preamble: Iterable[str]) -> None:
    metrics = [metric for metric in TITLES if comparison.data_sets_with(metric)]
    parts = [
        "# Label-distribution benchmark\n",
        "".join(f"- {markdown_text(line)}\n" for line in preamble),
        legend(comparison),
        *(metric_table(comparison, metric) for metric in metrics),
    ]
    write_atomically(folder / "tables.md", "\n".join(parts))

    methods = comparison.methods
    cells = [(data, metric) for metric in metrics for data in comparison.data_sets_with(metric)]
    write_csv(
        folder / "tables.csv",
        ["data", "metric", "method", "mean", "deviation", "rank"],
        (
            [data, metric, method, *comparison.spread(data, method, metric), rank]
            for data, metric in cells
            for method, rank in comparison.ranks(data, metric).items()
        ),
    )
    write_csv(
        folder / "t-tests.csv",
        ["data", "metric", "method", "against", "t", "p", "method_is"],
        (
            [data, metric, *pair, *comparison.paired_test(data, *pair, metric)]
            for data, metric in cells
            for pair in combinations(methods, 2)
        ),
    )
    ranks = [comparison.average_ranks(metric) for metric in metrics]
    write_csv(
        folder / "ranks.csv",
        ["method", *metrics],
        ([method, *(rank[method] for rank in ranks)] for method in methods),
    )
