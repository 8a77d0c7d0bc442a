"""Commands for label distributions on one machine."""

import typer

commands = typer.Typer(no_args_is_help=True, help="Learn label distributions on one machine.")
