import gzip
import pickle
import struct
import tarfile

import numpy as np
import pytest
import torch
import torchvision

from tailflower import InputError
from tailflower_core.data.builtin import load_built_in

RNG = np.random.default_rng(0)


def write_idx_set(folder, suffix=".gz"):
    folder.mkdir(parents=True, exist_ok=True)
    for part, size in (("train", 30), ("t10k", 10)):
        for kind, values in (
            ("images-idx3", RNG.integers(0, 256, (size, 28, 28), np.uint8)),
            ("labels-idx1", RNG.integers(0, 10, size, np.uint8)),
        ):
            header = struct.pack(f">{values.ndim + 1}I", 0x800 + values.ndim, *values.shape)
            content = header + values.tobytes()
            path = folder / f"{part}-{kind}-ubyte{suffix}"
            path.write_bytes(gzip.compress(content) if suffix else content)


def write_cifar(root, reader):
    folder = root / reader.base_folder
    folder.mkdir()
    key, classes = ("fine_labels", 100) if "100" in folder.name else ("labels", 10)
    for file, _ in reader.train_list + reader.test_list:
        batch = {"data": RNG.integers(0, 256, (4, 3072), np.uint8), key: [1, 0, classes - 1, 3]}
        (folder / file).write_bytes(pickle.dumps(batch, 2))
    names = {reader.meta["key"]: [f"class {index}" for index in range(classes)]}
    (folder / reader.meta["filename"]).write_bytes(pickle.dumps(names, 2))
    return folder


@pytest.fixture(autouse=True)
def no_downloads(monkeypatch):
    def refuse(self):
        raise OSError("no network")

    monkeypatch.setattr(torchvision.datasets.MNIST, "download", refuse)
    monkeypatch.setattr(torchvision.datasets.CIFAR10, "download", refuse)


@pytest.mark.parametrize(
    ("name", "reader"), [("mnist", "MNIST"), ("fashion-mnist", "FashionMNIST")]
)
def test_idx_files_read_as_torchvision_reads_them(tmp_path, name, reader):
    write_idx_set(tmp_path / reader / "raw", suffix="")
    train, test, _ = load_built_in(name, tmp_path)
    for ours, is_train in ((train, True), (test, False)):
        theirs = getattr(torchvision.datasets, reader)(tmp_path, train=is_train)
        assert torch.equal(ours.inputs[:, 0], theirs.data)
        assert torch.equal(ours.targets, theirs.targets)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_cifar_files_read_as_torchvision_reads_them(tmp_path, monkeypatch, name, packed):
    reader = getattr(torchvision.datasets, name.upper())
    folder, root = write_cifar(tmp_path, reader), tmp_path
    monkeypatch.setattr(torchvision.datasets.cifar, "check_integrity", lambda *_: True)
    if packed:
        (root := tmp_path / "packed").mkdir()
        with tarfile.open(root / reader.filename, "w:gz") as archive:
            archive.add(folder, folder.name)
    train, test, schema = load_built_in(name, root)
    for ours, is_train in ((train, True), (test, False)):
        theirs = reader(tmp_path, train=is_train)
        assert np.array_equal(ours.inputs.permute(0, 2, 3, 1), theirs.data)
        assert ours.targets.tolist() == theirs.targets
        assert list(schema.classes) == theirs.classes


def test_a_missing_set_is_downloaded_through_torchvision(tmp_path, monkeypatch):
    raw = tmp_path / "FashionMNIST" / "raw"
    monkeypatch.setattr(torchvision.datasets.MNIST, "download", lambda _: write_idx_set(raw, ""))
    assert len(load_built_in("fashion-mnist", tmp_path)[0]) == 30


def test_a_failed_download_names_the_files_to_bring(tmp_path):
    with pytest.raises(InputError, match=r"no network.*cifar-10-python\.tar\.gz"):
        load_built_in("cifar10", tmp_path)


def test_a_cut_off_file_is_named(tmp_path):
    write_idx_set(tmp_path)
    path = tmp_path / "t10k-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        load_built_in("mnist", tmp_path)


def test_a_cifar_file_cannot_run_code(tmp_path):
    marker = tmp_path / "ran"

    class Payload:
        def __reduce__(self):
            return open, (str(marker), "w")

    folder = write_cifar(tmp_path, torchvision.datasets.CIFAR10)
    (folder / "test_batch").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(InputError, match="not the original"):
        load_built_in("cifar10", tmp_path)
    assert not marker.exists()


def test_digits_are_split_into_disjoint_sets(tmp_path):
    train, test, schema = load_built_in("digits", tmp_path)
    assert sorted([*train.rows.tolist(), *test.rows.tolist()]) == list(range(1797))
    assert schema.input_shape == (1, 8, 8)
