"""The command that shows data before any training."""

from pathlib import Path
from typing import Annotated

import typer

from tailflower.cli.simulation import Changes
from tailflower_core.engine.allocator import heavy_imports

commands = typer.Typer()


@commands.command()
def inspect(
    data: Annotated[
        str, typer.Argument(help="A file, a folder, a built-in set, or a YAML config.")
    ],
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="The label column; or a distribution's, as A,B,C."),
    ] = None,
    changes: Changes = None,
    schema: Annotated[
        Path | None, typer.Option(metavar="FILE.yaml", help="Write the drafted schema here.")
    ] = None,
) -> None:
    """Show what was read, the classes, the imbalance and the partition."""
    from tailflower_core.config.loading import load_config
    from tailflower_core.errors import InputError

    if schema and schema.exists():
        raise InputError(f"--schema: {schema} exists, and may have been edited. Give a new name.")
    is_config = Path(data).suffix.lower() in (".yaml", ".yml")
    config = load_config(data if is_config else {"data": {"source": data}}, changes or ())
    label = [name for given in label or () for name in given.split(",")]
    if len(label) > 1:
        config = config.changed({"task": "label-distribution", "data.label": label})
    elif label:
        config = config.changed({"data.label": label[0]})

    with heavy_imports():
        from tailflower.display.inspection import show_data
        from tailflower_core.config.yaml_files import dump_yaml
        from tailflower_core.data.federation import federate
        from tailflower_core.files import write_atomically

    try:
        federation = federate(config)
    except InputError as error:
        if is_config:
            raise
        raise InputError(str(error).replace("data.label", "--label")) from None
    show_data(federation, partitioned=is_config or config.partition != type(config.partition)())
    if schema:
        drafted = federation.schema.model_dump(mode="json", exclude_defaults=True)
        write_atomically(schema, dump_yaml({"version": federation.schema.version} | drafted))
        print(f"Wrote {schema}. Add the classes and categories that only other sites have.")
