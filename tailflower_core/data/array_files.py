"""Find the features and labels in an .npz or .mat file, under the names that the field uses."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tailflower_core.data.folders import suffix_of
from tailflower_core.data.names import key_of, listed, quoted
from tailflower_core.data.opened import check_size
from tailflower_core.errors import InputError

FEATURES = ("features", "feature", "x", "data", "images", "inputs", "fea", "arr_0")
LABELS = (
    *("labels", "label", "y", "d", "targets", "target", "gnd", "arr_1"),
    *("label_distribution", "distribution", "distributions", "degrees"),
)


class ArrayFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._reading():
            if suffix_of(path) == ".mat":
                from scipy.io import whosmat

                self.names: list[str] = [name for name, _, _ in whosmat(path)]
            else:
                with zipfile.ZipFile(path) as archive:
                    self.names = [name.removesuffix(".npy") for name in archive.namelist()]

    def matching(self, usual: tuple[str, ...], part: str) -> list[str]:
        """Names such as x_train or trainFeature for the part; failing those, plain ones."""
        plain = set(map(_bare, usual))
        of_part = {name for word in plain for name in (word + part, part + word)}
        found = [name for name in self.names if _bare(name) in of_part]
        return found or [name for name in self.names if _bare(name) in plain]

    def find(self, usual: tuple[str, ...], part: str) -> str:
        found = self.matching(usual, part)
        if len(found) != 1:
            fault = f"{listed(found)} could each be" if found else "no array is named as"
            raise InputError(
                f"{self.path}: {fault} the {usual[0]}. It holds {listed(self.names) or 'nothing'}. "
                'Name the two arrays "features" and "labels".'
            )
        return found[0]

    def read(self, name: str) -> NDArray[Any]:
        with self._reading():
            if suffix_of(self.path) == ".mat":
                from scipy.io import loadmat

                array = loadmat(self.path, variable_names=[name])[name]
            else:
                with np.load(self.path, allow_pickle=False) as archive:
                    array = archive[name]
        if hasattr(array, "toarray"):
            check_size(self.path, *array.shape)
            array = array.toarray()
        array = np.asarray(array)
        if array.dtype == object and all(np.size(cell) == 1 for cell in array.flat):
            # A MATLAB cell array, each of whose cells wraps one value.
            array = np.array([np.ravel(cell)[0] for cell in array.flat]).reshape(array.shape)
        if array.dtype.kind not in "biufUS" or not array.size or not array.ndim:
            raise InputError(
                f"{self.path}: {quoted(name)} is empty, or not a plain array of numbers or text. "
                "Save it as one, with a row for each sample."
            )
        return np.asarray(array)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        from scipy.io.matlab import MatReadError

        try:
            yield
        except NotImplementedError:
            raise InputError(
                f"{self.path} is in MATLAB's v7.3 format. Save it with save(..., '-v7')."
            ) from None
        except (
            *(ValueError, TypeError, IndexError, EOFError, OSError, MemoryError),
            *(MatReadError, zipfile.BadZipFile, zlib.error),
        ) as error:
            if "pickle" in str(error):
                raise InputError(
                    f"{self.path} holds Python objects, which could run code when read. Save plain "
                    "arrays: labels.astype(str) for text, and features.toarray() if sparse."
                ) from None
            raise InputError(
                f"{self.path} cannot be read as a {suffix_of(self.path)} file ({error}). "
                "Save or copy it again."
            ) from None


def has_test_part(path: Path) -> bool:
    """Whether the file holds a test set beside its training set, as in x_train and x_test."""
    file = ArrayFile(path)
    train, test = (file.matching(FEATURES, part) for part in ("train", "test"))
    return bool(train and test) and train != test


def _bare(name: str) -> str:
    return key_of(name).replace("_", "")
