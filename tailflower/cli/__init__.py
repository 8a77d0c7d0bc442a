"""The `tailflower` command. Commands import what they need when they run, to keep --help quick."""

import signal
import sys
from typing import Annotated

import typer

from tailflower.cli import comparison, deployment, inspection, ldl, report, serving, simulation
from tailflower_core import __version__
from tailflower_core.errors import TailflowerError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.add_typer(simulation.commands)
app.add_typer(comparison.commands)
app.add_typer(inspection.commands)
app.add_typer(serving.commands)
app.add_typer(report.commands)
app.add_typer(deployment.commands)
app.add_typer(ldl.commands, name="ldl")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"tailflower {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Federated learning for imbalanced data, on Flower."""


def main() -> None:
    """Exit with 0 when done, 1 when the run failed, and 2 when the input is wrong."""
    # Like Ctrl-C, it unwinds the stack, so that a run can write down where it stopped.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="tailflower")
    except TailflowerError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print(f"error: {where}{error.strerror or error}.", file=sys.stderr)
        sys.exit(1)
