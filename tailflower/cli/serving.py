"""Commands that use a trained model."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tailflower_core.data.names import counted
from tailflower_core.engine.allocator import heavy_imports
from tailflower_core.text import printable

if TYPE_CHECKING:
    from tailflower.serving.model import Model

commands = typer.Typer()

Run = Annotated[Path, typer.Argument(help="A run's folder, a site's kit, or a model's file.")]
Site = Annotated[
    str | None, typer.Option(metavar="NAME", help="Use this simulated site's own model.")
]
Personal = Annotated[
    bool, typer.Option("--personal", help="At a deployed site, use its own model.")
]


def _load(run: Path, site: str | None, personal: bool) -> "Model":
    with heavy_imports():
        from tailflower.serving.model import load

    return load(run, site, personal=personal)


def _show_notes(model: "Model") -> None:
    for note in model.notes:
        print(printable(note), file=sys.stderr)


@commands.command()
def predict(
    run: Run,
    data: Annotated[Path, typer.Argument(help="A table, arrays, an image or a folder of images.")],
    out: Annotated[Path, typer.Option(metavar="FILE.csv", help="Where to write the predictions.")],
    site: Site = None,
    personal: Personal = False,
) -> None:
    """Write a prediction for each row or image."""
    with heavy_imports():
        from tailflower.serving.predictions import write_predictions

    model = _load(run, site, personal)
    rows = write_predictions(model, data, out)
    _show_notes(model)
    print(f"Wrote {counted(rows, 'prediction')} to {out}, with {model.path}")


@commands.command()
def evaluate(
    run: Run,
    data: Annotated[Path, typer.Argument(help="Labelled data, in the form that the run read.")],
    site: Site = None,
    personal: Personal = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print every score as JSON.")] = False,
) -> None:
    """Score a model on labelled data."""
    with heavy_imports():
        from tailflower.display.closing import show_scores

    model = _load(run, site, personal)
    scores = model.evaluate(data)
    _show_notes(model)
    if as_json:
        print(json.dumps({"classes": model.classes, **scores}))
    else:
        show_scores(scores, model.classes)


@commands.command()
def export(
    run: Run,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.onnx", help="Default: beside the model's file.")
    ] = None,
    site: Site = None,
    personal: Personal = False,
) -> None:
    """Write a model as ONNX, checked against torch."""
    with heavy_imports():
        from tailflower.serving.onnx_export import export_onnx

    model = _load(run, site, personal)
    out = out or model.path.with_suffix(".onnx")
    gap = export_onnx(model, out)
    _show_notes(model)
    print(f"Wrote {out}. Its probabilities are within {gap:.1e} of torch's.")
