"""Commands for label distributions on one machine."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ildl_local.catalogue import ESTIMATORS
from tailflower.new_folders import new_folder
from tailflower_core.engine.allocator import heavy_imports

if TYPE_CHECKING:
    from tailflower.ldl.reading import Columns

commands = typer.Typer(no_args_is_help=True, help="Learn label distributions on one machine.")


def _names_option(purpose: str) -> object:
    return typer.Option(metavar="A,B", help=purpose, rich_help_panel="Tables")


Label = Annotated[list[str] | None, _names_option("The columns of degrees, votes or percentages.")]
Ignore = Annotated[list[str] | None, _names_option("Columns that are not features.")]
Keep = Annotated[list[str] | None, _names_option("Features that look like an identifier.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A new folder. Default: a new one in runs/.")
]
Population = Annotated[
    str | None,
    typer.Option(
        metavar="WHO",
        help="What rows the method auto will meet: training (like the training rows), balanced, or "
        "a share for each label, such as 1,2,1. By default it judges from the training rows.",
    ),
]
Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting, as epochs=100 or rda.epochs=100."),
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="Seeds all randomness.")]


@commands.command()
def train(
    data: Path,
    out: Out = None,
    method: Annotated[str, typer.Option(help=f"One of {', '.join(ESTIMATORS)}.")] = "auto",
    population: Population = None,
    test: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Rows to score the model on.")
    ] = None,
    holdout: Annotated[
        float, typer.Option(help="Without --test, the share of rows to score on; 0 for no scores.")
    ] = 0.2,
    changes: Changes = None,
    seed: Seed = 0,
    label: Label = None,
    ignore: Ignore = None,
    keep: Keep = None,
) -> None:
    """Fit a model, score it, and save it for `tailflower predict`.

    DATA is a .mat or .npz of features and labels, or a table whose degrees --label names.
    """
    with heavy_imports():
        from tailflower.ldl import options, training

    estimator = options.make_estimators([method], changes or (), population, seed)[method]
    training.train(
        data,
        out or new_folder(f"ldl-{method}"),
        estimator,
        columns=_columns(label, ignore, keep),
        test=test,
        holdout=holdout,
        seed=seed,
    )


@commands.command()
def benchmark(
    data: list[Path],
    out: Out = None,
    methods: Annotated[
        list[str] | None,
        typer.Option(
            "--methods", "--method", metavar="A,B", help="Default: all. uniform is always added."
        ),
    ] = None,
    rule: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|A,B,U,V",
            help="Skew the training rows by the paper's rule, or none. Default: the rule for a "
            "file named as one of the paper's data sets.",
        ),
    ] = None,
    imbalance: Annotated[
        float | None,
        typer.Option(metavar="FACTOR", help="Or thin the training rows to this imbalance factor."),
    ] = None,
    folds: Annotated[int, typer.Option(min=2, max=1000, metavar="N", help="Splits.")] = 10,
    search: Annotated[
        bool, typer.Option("--search", help="Add RDA with lambdas chosen on its validation rows.")
    ] = False,
    lambdas: Annotated[
        str, typer.Option(metavar="A,B", help="The values that --search tries for each lambda.")
    ] = "0.01, 0.05, 0.1, 0.2, 0.5",
    plot: Annotated[bool, typer.Option(help="Plot RDA's representations.")] = True,
    population: Population = None,
    changes: Changes = None,
    seed: Seed = 0,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Processes. Default: one for each core.")
    ] = None,
    label: Label = None,
    ignore: Ignore = None,
    keep: Keep = None,
) -> None:
    """Compare methods over ten splits, by the RDA paper's protocol.

    Each DATA is a .mat or .npz of features and labels, or a table whose degrees --label names.
    """
    with heavy_imports():
        from tailflower.ldl import options
        from tailflower.ldl.benchmark import benchmark as run_benchmark
        from tailflower.ldl.splitting import Protocol
        from tailflower_core.engine.cores import available_cores

    names = list(dict.fromkeys([*(_names(methods) or ESTIMATORS), "uniform"]))
    run_benchmark(
        data,
        out or new_folder("ldl-benchmark"),
        options.make_estimators(names, changes or (), population, seed),
        columns=_columns(label, ignore, keep),
        protocol=Protocol.parse(
            {"rule": rule, "imbalance": imbalance, "folds": folds, "seed": seed}, prefix="--"
        ),
        lambdas=options.numbers(lambdas, "--lambdas") if search else (),
        plot=plot,
        workers=workers or available_cores(),
    )


def _names(given: list[str] | None) -> tuple[str, ...]:
    """One list with commas, or the option repeated, which lets a name hold a comma."""
    names = given[0].split(",") if given and len(given) == 1 else given or ()
    return tuple(name.strip() for name in names if name.strip())


def _columns(
    label: list[str] | None, ignore: list[str] | None, keep: list[str] | None
) -> "Columns":
    from tailflower.ldl.reading import Columns

    return Columns(label=_names(label), ignore=_names(ignore), keep=_names(keep))
