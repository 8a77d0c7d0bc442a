"""The command that writes a report again."""

from pathlib import Path
from typing import Annotated

import typer

from tailflower_core.errors import InputError
from tailflower_core.text import printable

commands = typer.Typer()


@commands.command()
def report(
    run: Annotated[
        Path, typer.Argument(help="A run's folder; or a site's kit, or RUN/clients/NAME.")
    ],
    gallery: Annotated[
        bool, typer.Option(help="Show re-labeled samples: their names, and their images.")
    ] = True,
) -> None:
    """Write a run's report.html again, or a site's local one."""
    from tailflower.report import write_report, write_site_report

    run = run.expanduser().absolute()
    if (run / "run.json").exists() or (run / "summary.json").exists():
        print(printable(str(write_report(run, gallery=gallery))))
        return
    # A kit holds the site's home, which has a folder for each experiment.
    found = (file for depth in range(3) for file in run.glob("*/" * depth + "site.json"))
    entered = sorted(
        file.parent for file in found if not (file.parent.parent.parent / "run.json").exists()
    )
    entered = [run] if (run / "site.json").exists() else entered
    if not entered:
        raise InputError(
            f"{run} holds no run. Give a run's folder (its --out), or the folder of a site that "
            "has taken part in one."
        )
    finished = [folder for folder in entered if (folder / "scores.json").exists()]
    for folder in finished or entered:
        print(printable(str(write_site_report(folder, gallery=gallery))))
