"""Commands for a federation on one machine."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from tailflower_core.engine.allocator import heavy_imports

commands = typer.Typer()

Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, such as train.rounds=80."),
]


@commands.command()
def simulate(
    config: Annotated[
        Path | None, typer.Argument(help="A YAML config. Without one, the embedded example runs.")
    ] = None,
    changes: Changes = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run's folder. Default: a new one in runs/."),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out.")] = False,
    runtime: Annotated[
        str,
        typer.Option(
            help="local; processes: a real server and clients on loopback; or ray: a local Ray, "
            "or the cluster at RAY_ADDRESS."
        ),
    ] = "local",
) -> None:
    """Run a federation on this machine, or on a Ray cluster."""
    from joblib import cpu_count

    from tailflower.simulation.worker import head_start
    from tailflower_core.config.loading import load_config

    # A wrong key shows before torch is imported.
    workers = load_config(config, changes or ()).workers if config or not resume else 1
    with head_start() if runtime == "local" and (workers or cpu_count()) > 1 else nullcontext():
        with heavy_imports():
            from tailflower.simulation import run

        run.simulate(config, out, changes=changes or (), resume=resume, runtime=runtime)


@commands.command()
def sent(
    folder: Annotated[
        Path, typer.Argument(help="A site's kit or state folder, or RUN/clients/NAME.")
    ],
) -> None:
    """List everything that a site has ever sent: names, shapes and sizes."""
    with heavy_imports():
        from tailflower.display.sent import show_sent

    show_sent(folder)
