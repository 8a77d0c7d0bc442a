"""A comparison on the terminal, and as Markdown, LaTeX, CSV and a page."""

from collections.abc import Iterable, Iterator

from tailflower.comparison.page import comparison_page
from tailflower.comparison.results import COSTS, ArmResult, Comparison
from tailflower.comparison.tables import cautions, subtitle, tables
from tailflower.ldl.output import say
from tailflower.ldl.tables import markdown, markdown_text, write_csv
from tailflower.report import REPORT
from tailflower.report.wording import NONE
from tailflower_core.files import write_atomically
from tailflower_core.text import printable

# Braces keep a row from being read as an argument of the line break, and break up ligatures.
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {character: f"{{{character}}}" for character in "[]*-`"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        NONE: "--",
    }
)
_LATEX_FIGURES = _LATEX | str.maketrans({"-": "$-$", "+": "$+$"})


def show(comparison: Comparison) -> None:
    for table in tables(comparison):
        head, *rows = ([*map(printable, row)] for row in (table.headings, *table.rows))
        say("", f"{table.title}. {table.caption}", "", *markdown(head, rows).splitlines())
    say("", *cautions(comparison), f"Tables and report: {comparison.folder / REPORT}")


def write_forms(comparison: Comparison) -> None:
    folder, arms = comparison.folder, comparison.arms
    write_atomically(folder / "tables.md", "\n".join(_markdown(comparison)))
    write_atomically(folder / "tables.tex", "\n".join(_latex(comparison)) + "\n")
    write_atomically(folder / REPORT, comparison_page(comparison))
    for name, rows in (
        ("tables.csv", [_arm_row(comparison, arm) for arm in arms]),
        ("runs.csv", [_run_row(comparison, arm, seed) for arm in arms for seed in arm.outcomes]),
    ):
        write_csv(folder / name, list(rows[0]), [list(row.values()) for row in rows])


def _markdown(comparison: Comparison) -> Iterator[str]:
    yield "# Comparison\n"
    yield from (
        f"{markdown_text(line)}\n" for line in [subtitle(comparison), *cautions(comparison)]
    )
    for table in tables(comparison):
        head, *rows = ([*map(markdown_text, row)] for row in (table.headings, *table.rows))
        yield f"## {table.title}\n\n{table.caption}\n\n{markdown(head, rows)}"
    if failures := comparison.failures:
        yield "## Failed runs\n\n" + "".join(f"- {markdown_text(line)}\n" for line in failures)


def _latex(comparison: Comparison) -> Iterator[str]:
    def line(cells: Iterable[str], words: int) -> str:
        texts = (
            printable(cell).translate(_LATEX if column < words else _LATEX_FIGURES)
            for column, cell in enumerate(cells)
        )
        return " & ".join(texts) + r" \\"

    for table in tables(comparison):
        caption = " ".join([f"{table.title}.", table.caption, *cautions(comparison)])
        columns = ("l" * table.words).ljust(len(table.headings), "r")
        yield from (r"\begin{table}", r"\centering")
        yield rf"\caption{{{printable(caption).translate(_LATEX)}}}"
        yield from (rf"\begin{{tabular}}{{{columns}}}", r"\hline")
        yield from (line(table.headings, len(table.headings)), r"\hline")
        yield from (line(row, table.words) for row in table.rows)
        yield from (r"\hline", r"\end{tabular}", r"\end{table}")


def _arm_row(comparison: Comparison, arm: ArmResult) -> dict[str, object]:
    row: dict[str, object] = {
        **arm.values,
        "finished": arm.finished,
        "failed": len(arm.outcomes) - arm.finished,
        "against": arm.against.name if arm.against else None,
    }
    spreads = {figure: arm.spread(figure) for figure in (*comparison.scores, *COSTS)}
    spreads |= {f"{score}_difference": arm.difference(score) for score in comparison.scores}
    for name, spread in spreads.items():
        row[f"{name}_mean"], row[f"{name}_deviation"] = spread.mean, spread.deviation
        row[f"{name}_n"] = len(spread.by_seed)
    return row


def _run_row(comparison: Comparison, arm: ArmResult, seed: int) -> dict[str, object]:
    outcome = arm.outcomes[seed]
    finished = outcome.failure is None
    return {
        **arm.values,
        "seed": seed,
        "status": "finished" if finished else "failed",
        **{figure: outcome.figures.get(figure) for figure in (*comparison.scores, *COSTS)},
        "shared_rounds": outcome.shared_rounds if finished else None,
        "scored_on": outcome.scored_on,
        "folder": str(arm.folders[seed].relative_to(comparison.folder)),
        "failure": outcome.failure,
    }
