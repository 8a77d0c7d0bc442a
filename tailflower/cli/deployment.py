"""Commands that set up and run a real federation."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

from tailflower.cli.simulation import Changes
from tailflower_core.deployment import DEFAULT_HEALTH, DEFAULT_OUT, DEFAULT_PATIENCE
from tailflower_core.errors import InputError

commands = typer.Typer()

Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help=f"Where to write. Default: KIT/{DEFAULT_OUT}.")
]
Health = Annotated[
    str, typer.Option(metavar="HOST:PORT", help="The gRPC health service; port 0 is any free one.")
]
Started = Annotated[Path, typer.Argument(help="The kit, or the folder that was given to --out.")]


@commands.command()
def provision(
    folder: Annotated[Path, typer.Argument(help="Where the federation's kits are kept.")],
    host: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A name or address of the server. Sites use the first."),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The server's port. Default: 9092.")
    ] = None,
    site: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Add a site; repeat for each.")
    ] = None,
    revoke: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Shut out a site's key for good.")
    ] = None,
    renew: Annotated[bool, typer.Option("--renew", help="Renew the server's certificate.")] = False,
    deal: Annotated[
        Path | None,
        typer.Option(metavar="CONFIG", help="Make a site for each partition of a simulation."),
    ] = None,
    example: Annotated[bool, typer.Option("--example", help="Deal the embedded example.")] = False,
    changes: Changes = None,
) -> None:
    """Make the kits of a server and its sites; later, add or revoke a site."""
    from tailflower.deployment import provisioning

    if deal or example:
        from tailflower_core.config.loading import load_config

        if site or revoke or renew or (deal and example):
            raise InputError("--deal and --example each go only with --host, --port and --set.")
        config = load_config(deal, changes or ())
        from tailflower.deployment.dealing import provision_dealt

        lines = provision_dealt(folder, config, host or [], port)
    elif changes:
        raise InputError("--set changes the config of --deal or --example. Give one of them.")
    else:
        lines = provisioning.provision(
            folder, hosts=host or (), port=port, sites=site or (), revoke=revoke or (), renew=renew
        )
    print(*lines, sep="\n")


@commands.command()
def server(
    kit: Annotated[Path, typer.Argument(help="The server's kit.")],
    config: Annotated[
        Path | None, typer.Argument(help="The run's YAML config. Default: KIT/config.yaml.")
    ] = None,
    changes: Changes = None,
    out: Out = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Default: all, unless the kit names only loopback."),
    ] = None,
    health: Health = DEFAULT_HEALTH,
) -> None:
    """Serve a run to its end. Started again, it resumes from its last checkpoint."""
    from server.deployment.settings import load_server_config
    from tailflower_core.deployment.kits import ServerKit

    opened = ServerKit.open(kit)
    if config is None and not opened.config_file.exists():
        raise InputError(
            f"Give the run's config after the kit, or save it as {opened.config_file}."
        )
    if not opened.site_names():
        raise InputError(f"{kit} admits no site. Add one with `tailflower provision --site`.")
    config = config or opened.config_file
    load_server_config(config, changes or ())  # A wrong key shows before torch is imported.
    arguments = {
        "config": str(config),
        "changes": changes or [],
        "listen": listen,
        "health": health,
    }
    _launch("server", "tailflower.deployment.server_job:run", kit, out, arguments)


@commands.command()
def client(
    kit: Annotated[Path, typer.Argument(help="This site's kit.")],
    settings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: KIT/site.yaml.")
    ] = None,
    out: Out = None,
    wait: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="The longest wait for the server.")
    ] = DEFAULT_PATIENCE,
    health: Health = DEFAULT_HEALTH,
) -> None:
    """Take part in a run as one site, until the run ends."""
    from client.deployment.settings import SiteSettings
    from tailflower_core.deployment.kits import SiteKit

    opened = SiteKit.open(kit)
    settings = settings or opened.settings_file
    SiteSettings.read(settings)
    opened.private_key()
    arguments = {"settings": str(settings), "patience": wait, "health": health}
    _launch(opened.name, "tailflower.deployment.client_job:run", kit, out, arguments)


@commands.command()
def status(
    folder: Started,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 1 unless its health service says SERVING.")
    ] = False,
) -> None:
    """Show a server's or a site's state: the round, the sites, and their last contact."""
    from tailflower.deployment import watching

    found = watching.read_status(watching.find_post(folder))
    print(json.dumps(found, indent=2) if as_json else watching.describe(found))
    if check and not watching.is_healthy(found):
        raise typer.Exit(1)


@commands.command()
def stop(folder: Started) -> None:
    """End a server or a site cleanly. Starting it again resumes the run."""
    from tailflower.deployment import watching

    print("Stopped." if watching.stop(watching.find_post(folder)) else "It was not running.")


def _launch(
    name: str, entry: str, kit: Path, out: Path | None, arguments: Mapping[str, object]
) -> None:
    from tailflower_core.deployment.post import Post
    from tailflower_core.deployment.supervisor import Supervisor
    from tailflower_core.deployment.worker import show_log

    show_log()
    post = Post((out or kit / DEFAULT_OUT).expanduser().absolute())
    if not Supervisor(name, entry, {"kit": str(kit), **arguments}, post).run():
        print("Stopped. The same command resumes.")
