"""The command that writes a report again."""

from pathlib import Path
from typing import Annotated

import typer

from tailflower_core.engine.allocator import heavy_imports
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
    with heavy_imports():
        from client.site import SCORES
        from server.lineage import RECORD
        from server.run_folder import SUMMARY
        from tailflower.report import write_report, write_site_report

    run = run.expanduser()
    if (run / RECORD).exists() or (run / SUMMARY).exists():
        print(printable(str(write_report(run, gallery=gallery))))
        return
    # A kit holds the site's home, which has a folder for each experiment.
    scores = sorted(file for depth in range(3) for file in run.glob("*/" * depth + SCORES))
    if not scores:
        raise InputError(
            f"{run} holds no run, and no site's scores. Give a run's folder (its --out), or the "
            "kit of a site that has finished a run."
        )
    for file in scores:
        print(printable(str(write_site_report(file.parent, gallery=gallery))))
