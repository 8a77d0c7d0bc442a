"""Commands that set up and run a real federation."""

import typer

commands = typer.Typer()
