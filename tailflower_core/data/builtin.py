"""The data sets that have a name. torchvision downloads them; their original files are read here.

Reading them directly needs no network, no write access and no particular folder layout, and
saves the seconds that importing torchvision takes.
"""

import contextlib
import gzip
import pickle
import struct
import sys
import tarfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tailflower_core.data.partition import hold_out
from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import Schema
from tailflower_core.errors import InputError
from tailflower_core.randomness import numpy_generator

_DIGITS = tuple("0123456789")
_GARMENTS = (
    *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
    *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
)
_PIXELS = {
    "digits": ((0.3,), (0.35,)),
    "mnist": ((0.1307,), (0.3081,)),
    "fashion-mnist": ((0.286,), (0.353,)),
    "cifar10": ((0.4914, 0.4822, 0.4465), (0.247, 0.2435, 0.2616)),
    "cifar100": ((0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762)),
}
_TORCHVISION = {
    "mnist": "MNIST",
    "fashion-mnist": "FashionMNIST",
    "cifar10": "CIFAR10",
    "cifar100": "CIFAR100",
}
_IDX_FILES = [
    f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
]
_DAMAGE = (OSError, EOFError, ValueError, LookupError, TypeError, zlib.error, struct.error)

Splits = tuple[Samples, Samples, tuple[str, ...]]


class _Cifar(NamedTuple):
    archive: str
    folder: str
    train: list[str]
    test: str
    meta: str
    labels: str
    names: str


_CIFAR = {
    "cifar10": _Cifar(
        "cifar-10-python.tar.gz",
        "cifar-10-batches-py",
        [f"data_batch_{number}" for number in range(1, 6)],
        *("test_batch", "batches.meta", "labels", "label_names"),
    ),
    "cifar100": _Cifar(
        "cifar-100-python.tar.gz",
        "cifar-100-python",
        ["train"],
        *("test", "meta", "fine_labels", "fine_label_names"),
    ),
}


def load_built_in(name: str, root: Path) -> tuple[Samples, Samples, Schema]:
    """Return the training set, the test set and the schema."""
    if name == "digits":
        train, test, classes = _digits()
    else:
        read = _read_cifar if name in _CIFAR else _read_idx_set
        train, test, classes = read(name, root) or _download(name, root, read)
    mean, std = _PIXELS[name]
    shape = tuple(train.inputs.shape[1:])
    schema = Schema(
        task="classification", classes=classes, input_shape=shape, pixel_mean=mean, pixel_std=std
    )
    return train, test, schema


def _digits() -> Splits:
    from sklearn.datasets import load_digits

    digits = load_digits()
    images = torch.tensor(digits.images * (255 / 16)).round().to(torch.uint8).unsqueeze(1)
    samples = Samples.whole(images, torch.tensor(digits.target, dtype=torch.int64))
    train, test = hold_out(samples.labels, 0.2, numpy_generator("digits"))
    return samples.take(train), samples.take(test), _DIGITS


def _download(name: str, root: Path, read: Callable[[str, Path], Splits | None]) -> Splits:
    import torchvision

    print(f"Downloading {name} to {root}", file=sys.stderr)
    try:
        getattr(torchvision.datasets, _TORCHVISION[name])(root, download=True)
        if splits := read(name, root):
            return splits
        reason = "the files did not arrive"
    except (OSError, RuntimeError) as error:
        reason = str(error).strip().splitlines()[-1]
    files = _CIFAR[name].archive if name in _CIFAR else ", ".join(f"{f}.gz" for f in _IDX_FILES)
    raise InputError(
        f"data.root: {name} is not in {root}, and downloading it failed ({reason}). "
        f"Set data.root to the folder that holds {files}."
    )


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged or is not the original file. Download it again.")


def _read_idx_set(name: str, root: Path) -> Splits | None:
    for folder in (root / _TORCHVISION[name] / "raw", root / name, root):
        options = [(folder / file, folder / f"{file}.gz") for file in _IDX_FILES]
        found = [next(filter(Path.is_file, paths), None) for paths in options]
        if not all(found):
            continue
        train_x, train_y, test_x, test_y = (_read_idx(path) for path in found if path)
        if (len(train_x), len(test_x)) != (len(train_y), len(test_y)):
            raise InputError(f"{folder}: images and labels differ in number. Download them again.")
        return (
            Samples.whole(train_x.unsqueeze(1), train_y.long()),
            Samples.whole(test_x.unsqueeze(1), test_y.long()),
            _DIGITS if name == "mnist" else _GARMENTS,
        )
    return None


def _read_idx(path: Path) -> Tensor:
    try:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        axes = 3 if "images" in path.name else 1
        magic, *shape = struct.unpack_from(f">{axes + 1}I", content)
        values = np.frombuffer(content, np.uint8, offset=4 * (axes + 1)).reshape(shape)
        if magic != 0x800 + axes or (axes == 1 and values.max() > 9):
            raise ValueError(magic)
    except _DAMAGE as error:
        raise _damaged(path) from error
    return torch.tensor(values)


class _ArraysOnly(pickle.Unpickler):
    """CIFAR's files are pickles. This builds arrays from them, and can run nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        from_numpy = module.partition(".")[0] == "numpy"
        arrays = from_numpy and name in ("_reconstruct", "_frombuffer", "ndarray", "dtype")
        if not arrays and (module, name) != ("_codecs", "encode"):
            raise pickle.UnpicklingError(f"{module}.{name}")
        return super().find_class(module, name)


def _unpickle(file: IO[bytes] | None) -> Any:
    assert file is not None
    with contextlib.closing(file):
        return _ArraysOnly(file, encoding="latin1").load()


def _read_cifar(name: str, root: Path) -> Splits | None:
    layout = _CIFAR[name]
    wanted = [*layout.train, layout.test, layout.meta]
    folders = (f for f in (root / layout.folder, root) if all((f / w).is_file() for w in wanted))
    source = next(folders, root / layout.archive)
    if not source.exists():
        return None
    try:
        if source.is_dir():
            parts = {file: _unpickle((source / file).open("rb")) for file in wanted}
        else:
            with tarfile.open(source) as archive:
                parts = {
                    Path(member.name).name: _unpickle(archive.extractfile(member))
                    for member in archive
                    if member.isfile() and Path(member.name).name in wanted
                }

        def samples(files: list[str]) -> Samples:
            images = np.concatenate([parts[file]["data"] for file in files]).reshape(-1, 3, 32, 32)
            labels = np.concatenate([parts[file][layout.labels] for file in files])
            return Samples.whole(torch.from_numpy(images), torch.from_numpy(labels).long())

        classes = tuple(parts[layout.meta][layout.names])
        return samples(layout.train), samples([layout.test]), classes
    except (*_DAMAGE, pickle.UnpicklingError, tarfile.TarError) as error:
        raise _damaged(source) from error
