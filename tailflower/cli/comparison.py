"""The command that compares configs over several seeds."""

from pathlib import Path
from typing import Annotated

import typer

from tailflower.cli.simulation import Changes
from tailflower_core.engine.allocator import heavy_imports

commands = typer.Typer()


@commands.command()
def compare(
    config: Annotated[
        Path | None, typer.Argument(help="What the arms share. Default: the embedded example.")
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help="A key and its values, such as train.lr=0.01,0.1."),
    ] = None,
    seeds: Annotated[
        str | None, typer.Option(metavar="0,1,2", help="Each arm's seeds. Default: the config's.")
    ] = None,
    changes: Changes = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The comparison's folder. Default: a new one in runs/."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the comparison in --out, or add to it.")
    ] = False,
) -> None:
    """Compare methods or settings over several seeds, on identical partitions."""
    from tailflower.comparison import arms

    if vary or not resume:
        arms.make_arms(config, vary or (), changes or ())  # Mistakes show before torch is imported.
    with heavy_imports():
        from tailflower.comparison import run

    run.compare(config, out, vary=vary or (), seeds=seeds, changes=changes or (), resume=resume)
