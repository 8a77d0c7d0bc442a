import csv

import numpy as np
import pytest

from tailflower_core.data.own_data import open_data


@pytest.fixture
def patients():
    """A header and 40 rows, as Python values."""
    random = np.random.default_rng(0)
    return [["patient_id", "age", "dose", "region", "diagnosis"]] + [
        [
            f"P{row:03}",
            int(random.integers(20, 40)),
            None if row == 7 else round(float(random.uniform(-300, 2500)), 3),
            ["north", "Zürich", "east, far"][row % 3],
            ["bénin", "malignant", "bénin", "nevus"][row % 4],
        ]
        for row in range(40)
    ]


@pytest.fixture
def save(tmp_path):
    """Write text, or rows as CSV, and return the path."""

    def save(content, name="table.csv", encoding="utf-8", **dialect):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        with path.open("w", encoding=encoding, newline="") as file:
            if isinstance(content, str):
                file.write(content)
            else:
                csv.writer(file, **{"lineterminator": "\n", **dialect}).writerows(content)
        return path

    return save


@pytest.fixture
def read():
    """Open, draft and encode; returns the data, its schema and its samples."""

    def read(path, task="classification", scale=True, **options):
        data = open_data(path, task=task, **options)
        schema = data.draft_schema(scale=scale)
        return data, schema, data.encode(schema)

    return read
