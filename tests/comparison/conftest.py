import csv

import pytest

import tailflower

SMALL = {
    "data": {"source": "digits", "imbalance": {"factor": 20}},
    "partition": {"clients": 3, "alpha": 0.5},
    "model": "mlp",
    "strategy": "fedloge",
    "train": {"rounds": 4, "batch_size": 64, "lr": 0.1},
    "workers": 1,
}


@pytest.fixture(scope="session")
def small():
    return SMALL


@pytest.fixture(scope="session")
def compare():
    return lambda out, **options: tailflower.compare(SMALL, out, **{"quiet": True} | options)


@pytest.fixture(scope="session")
def rows():
    def read(path):
        with path.open(newline="") as file:
            return list(csv.DictReader(file))

    return read
