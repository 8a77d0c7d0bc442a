"""Writing predictions as CSV."""

import csv
import io
from pathlib import Path

import pyarrow
import pyarrow.csv

from tailflower.serving.model import Model
from tailflower_core.errors import InputError
from tailflower_core.files import atomic_file
from tailflower_core.text import spreadsheet_text

PREDICTION = "prediction"


def write_predictions(model: Model, data: Path, out: Path) -> int:
    """A row for each input: its identifiers, the `prediction`, and each class's probability."""
    if out.suffix.lower() != ".csv" or out.is_dir():
        raise InputError(f"--out: {out} is not a CSV file. Give a name that ends in .csv.")
    names = pyarrow.array(map(spreadsheet_text, model.classes))
    classifies, rows = model.schema.task == "classification", 0
    options = pyarrow.csv.WriteOptions(include_header=False)
    with atomic_file(out) as file:
        for chunk, probabilities in model.stream(data):
            if not rows:
                header = _header(list(chunk.identifiers), model.classes, classifies)
                _check_replaceable(out, data, header)
                file.write(_line(header))
            columns = [
                *(list(map(spreadsheet_text, cells)) for cells in chunk.identifiers.values()),
                *([names.take(probabilities.argmax(1).numpy())] if classifies else []),
                *probabilities.T.contiguous().numpy(),
            ]
            pyarrow.csv.write_csv(pyarrow.table(columns, names=header), file, options)
            rows += len(probabilities)
        if not rows:
            raise InputError(f"{data} holds nothing to predict. Check the file.")
    return rows


def _header(identifiers: list[str], classes: tuple[str, ...], classifies: bool) -> list[str]:
    """`prediction` keeps its name, then the classes; a later name that clashes gets a prefix."""
    taken = {PREDICTION} if classifies else set()

    def unique(name: str, prefix: str) -> str:
        name = spreadsheet_text(name)
        while name in taken:
            name = prefix + name
        taken.add(name)
        return name

    of_classes = [unique(name, "class ") for name in classes]
    echoed = [unique(name, "input ") for name in identifiers]
    return [*echoed, *([PREDICTION] if classifies else []), *of_classes]


def _line(cells: list[str]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(cells)
    return text.getvalue().encode()


def _check_replaceable(out: Path, data: Path, header: list[str]) -> None:
    if not out.exists():
        return
    with out.open("rb") as file:
        first = file.readline(2**20)
    earlier = first in (b"", _line(header)) or PREDICTION.encode() in first.strip().split(b",")
    if not earlier or out.samefile(data):
        raise InputError(f"--out: {out} holds something other than predictions. Give a new name.")
