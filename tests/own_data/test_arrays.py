import numpy as np
import pytest
import scipy.io
import scipy.sparse
import torch
from sklearn.preprocessing import StandardScaler

from tailflower_core.data.array_files import has_test_part
from tailflower_core.data.own_data import open_data, read_with_schema, stream_inputs
from tailflower_core.data.schema import MismatchError
from tailflower_core.errors import InputError

X = np.random.default_rng(0).normal(5, 3, (12, 4))
Y = np.arange(12) % 3
WORDS = np.array(["ant", "bee", "wasp"])[Y]
PICTURES = np.random.default_rng(0).integers(0, 256, (12, 6, 5, 3), np.uint8)


@pytest.fixture
def store(tmp_path):
    def store(suffix, **arrays):
        path = tmp_path / f"data.{suffix}"
        np.savez(path, **arrays) if suffix == "npz" else scipy.io.savemat(path, arrays)
        return path

    return store


@pytest.mark.parametrize(
    ("suffix", "arrays"),
    [
        ("npz", {"features": X, "labels": Y}),
        ("npz", {"x": X, "y": WORDS}),
        ("npz", {"arr_0": X, "arr_1": WORDS.astype(bytes)}),
        ("npz", {"data": X, "target": np.eye(3)[Y]}),
        ("npz", {"x_train": X, "y_train": Y, "x_test": X[:2], "y_test": Y[:2]}),
        ("mat", {"X": X, "Y": Y + 1.0}),
        ("mat", {"features": X.T, "labels": np.eye(3)[Y].T}),
        ("mat", {"fea": scipy.sparse.csr_matrix(X), "gnd": Y[:, None]}),
        ("mat", {"features": X, "labels": WORDS}),
        ("mat", {"features": X, "labels": WORDS.astype(object)}),
    ],
)
def test_arrays_read_as_the_field_ships_them(suffix, arrays, store, read):
    samples = read(store(suffix, **arrays))[2]
    np.testing.assert_allclose(samples.inputs, StandardScaler().fit_transform(X), atol=2e-3)
    assert samples.targets.tolist() == Y.tolist()


def test_scaling_comes_from_the_training_rows_and_spares_indicators(store):
    features = np.array([[2, 0, 7], [4, 1, 7], [np.nan, 0, 7], [8, 1, 9]])
    data = open_data(store("npz", X=features, y=Y[:4]), task="classification")
    inputs = data.encode(data.draft_schema(torch.arange(3))).inputs
    assert inputs.tolist() == [[-1, 0, 0], [1, 1, 0], [0, 0, 0], [5, 1, 2]]


@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (0, 3, 1, 2), (1, 2, 3, 0)])
def test_uint8_arrays_are_images_in_any_usual_layout(axes, store, read):
    path = store("npz", images=PICTURES.transpose(axes), labels=Y)
    _, schema, samples = read(path)
    assert np.array_equal(samples.inputs, PICTURES.transpose(0, 3, 1, 2))
    assert torch.equal(next(stream_inputs(path, schema)).inputs, samples.inputs)
    assert read(path, image_size=4)[2].inputs.shape == (12, 3, 4, 4)


def test_a_file_with_both_sets_gives_each(store, read):
    grey = PICTURES[..., 0]
    path = store("npz", x_train=grey[:9], y_train=Y[:9], x_test=grey[9:], y_test=Y[9:])
    assert has_test_part(path)
    test, _ = read_with_schema(path, read(path)[1], part="test")
    assert np.array_equal(test.inputs[:, 0], grey[9:])
    assert not has_test_part(store("npz", x=X, y=Y))


def test_unlabelled_arrays_stream_and_another_width_is_a_mismatch(store, read):
    _, schema, samples = read(store("npz", x=X, y=Y))
    assert torch.equal(next(stream_inputs(store("npz", new=X), schema)).inputs, samples.inputs)
    with pytest.raises(MismatchError) as caught:
        read_with_schema(store("npz", x=X[:, :3], y=Y), schema)
    assert caught.value.summary.endswith("3 features, and the schema is for arrays of 4 features")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": X, "y": WORDS.astype(object)}, "holds Python objects"),
        ({"x": X, "y": Y[:7]}, "a row for every sample"),
        ({"a": X, "b": Y}, 'It holds "a", "b"'),
        ({"x": X, "data": X, "y": Y}, "could each be the features"),
        ({"x": X, "y": np.full((12, 2), 0.5)}, "task: label-distribution"),
        ({"x": np.where(Y[:, None] == 2, np.inf, X), "y": Y}, "row 3: a feature is infinite"),
        ({"x": X, "y": np.where(Y == 1, np.nan, Y)}, "row 2: .* missing value"),
    ],
)
def test_unusable_arrays_get_a_message(arrays, message, store, read):
    with pytest.raises(InputError, match=message):
        read(store("npz", **arrays))
