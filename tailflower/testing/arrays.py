"""A federation's data from arrays that a test made."""

from typing import Any

import numpy as np
import torch

from tailflower_core.data.federation import FederatedData
from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import Schema
from tailflower_core.errors import InputError

Labelled = tuple[Any, Any]


def from_arrays(seed: int, sites: dict[str, Labelled], test: Labelled | None) -> FederatedData:
    """Inputs of uint8 are images. Labels are indices, names, or a distribution for each row."""
    if test is None:
        raise InputError("test: sites of your own need a test set. Give (inputs, labels).")
    parts = [(np.asarray(inputs), np.asarray(labels)) for inputs, labels in (*sites.values(), test)]
    for name, (inputs, labels) in zip([*sites, "test"], parts, strict=True):
        if len(inputs) != len(labels) or inputs.shape[1:] != parts[-1][0].shape[1:]:
            raise InputError(
                f"{name}: {len(labels)} labels, and inputs of shape {inputs.shape}. Give an input "
                "for each label, in the shape of the test set's."
            )
    inputs, labels = (
        np.concatenate([a for a in arrays if len(a)]) for arrays in zip(*parts, strict=True)
    )
    if labels.ndim == 2:
        classes, labels = np.arange(labels.shape[1]), labels.astype(np.float32)
    elif labels.dtype.kind in "iu":
        classes, labels = np.arange(labels.max() + 1), labels.astype(np.int64)
    else:
        classes, labels = np.unique(labels, return_inverse=True)
    schema = Schema.parse(
        {
            "task": "label-distribution" if labels.ndim == 2 else "classification",
            "classes": list(map(str, classes)),
            "input_shape": inputs.shape[1:],
        },
        source="sites",
    )
    stored = (
        inputs if inputs.dtype == np.uint8 and schema.holds_images else inputs.astype(np.float32)
    )
    whole = Samples.whole(torch.from_numpy(stored), torch.from_numpy(labels))
    *shards, tested = torch.arange(len(whole)).split([len(part[1]) for part in parts])
    train = whole.take(torch.cat(shards))
    return FederatedData(
        seed, schema, train, whole.take(tested), dict(zip(sites, shards, strict=True))
    )
