import os
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from tailflower_core.data.own_data import read_with_schema
from tailflower_core.errors import InputError

DEGREES = {"task": "label-distribution", "label": ["low", "high"]}


@pytest.mark.parametrize(
    ("rows", "note"),
    [
        ("0.25,0.75\n3,1,0", None),
        ("25,75\n3,100,0", "percentages"),
        ("1,3\n3,7,0", "vote counts"),
        ("0.1,0.3\n3,0.9,0", "between 0.4 and 0.9"),
    ],
)
def test_degrees_are_normalised_with_a_line_saying_so(rows, note, save, read):
    data, schema, samples = read(save(f"x,low,high\n2,{rows}\n"), **DEGREES)
    assert samples.targets.tolist() == [[0.25, 0.75], [1, 0]]
    assert (schema.classes, data.labels.tolist()) == (("low", "high"), [1, 0])
    assert [note in line for line in data.notes] == ([True] if note else [])


@pytest.mark.parametrize(
    ("row", "cause"),
    [("-1,2", "negative"), (",1", "missing"), ("0,0", "zero"), ("some,1", "not a number")],
)
def test_a_row_that_is_no_distribution_is_refused_with_its_line(row, cause, save, read):
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        read(save(f"x,low,high\n1,1,1\n2,{row}\n"), **DEGREES)


def test_an_array_row_that_is_no_distribution_is_refused_with_its_number(tmp_path, read):
    np.savez(tmp_path / "d.npz", X=np.eye(3), D=[[1, 0], [1, 1], [0, 0]])
    with pytest.raises(InputError, match="row 3: all degrees are zero"):
        read(tmp_path / "d.npz", task="label-distribution")


def test_degree_columns_are_matched_by_name(save, read):
    schema = read(save("x,low,high\n2,1,3\n3,1,1\n"), **DEGREES)[1]
    samples, _ = read_with_schema(save("HIGH,x,Low\n3,2,1\n", "other.csv"), schema)
    assert samples.targets.tolist() == [[0.25, 0.75]]


@pytest.mark.parametrize("name", ["Movie", "SCUT_FBP", "emotion6"])
def test_the_fields_data_sets_read_as_scipy_reads_them(name, read):
    if not (folder := os.environ.get("TAILFLOWER_REFERENCE_DIR")):
        pytest.skip("TAILFLOWER_REFERENCE_DIR is not set")
    path = Path(folder, "data", "ldl", f"{name}.mat")
    samples, stored = read(path, task="label-distribution", scale=False)[2], scipy.io.loadmat(path)
    assert np.array_equal(samples.inputs, stored["features"].astype(np.float32))
    np.testing.assert_allclose(samples.targets, stored["labels"], atol=1e-4)
