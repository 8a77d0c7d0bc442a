"""Fitted estimators as safetensors files; nothing is pickled."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from ildl_local.catalogue import make_estimator
from ildl_local.estimator import LabelDistributionEstimator
from tailflower_core.errors import InputError
from tailflower_core.tensor_files import load_tensors, save_tensors

KIND = "label-distribution estimator"


def save_estimator(
    estimator: LabelDistributionEstimator,
    path: str | PathLike[str],
    facts: Mapping[str, Any] | None = None,
) -> None:
    """Store a fitted estimator. `facts` is any JSON to keep with it, such as the labels' names."""
    if not isinstance(estimator, LabelDistributionEstimator):
        raise InputError(
            f"A {type(estimator).__name__} can't be saved here. Give one of ildl_local's own "
            "estimators, such as a search's best_estimator_; they scale features themselves."
        )
    check_is_fitted(estimator)
    tensors, values = {}, {}
    for name, value in vars(estimator).items():
        if not name.endswith("_") or name == "facts_":
            continue
        if isinstance(value, np.ndarray) and value.dtype != object:
            tensors[name] = torch.from_numpy(value.copy())
        else:
            values[name] = _plain(value)
    stored = {
        "method": estimator.name,
        "settings": plain_settings(estimator),
        "fitted": values,
        "facts": dict(getattr(estimator, "facts_", {}) if facts is None else facts),
    }
    save_tensors(Path(path), KIND, tensors, stored)


def load_estimator(path: str | PathLike[str]) -> LabelDistributionEstimator:
    """Return the fitted estimator in a file or a run's folder. Its facts are its `facts_`."""
    file = Path(path) / "model.safetensors" if Path(path).is_dir() else Path(path)
    tensors, stored = load_tensors(file, KIND)
    estimator = make_estimator(stored["method"], **stored["settings"])
    fitted = stored["fitted"] | {name: tensor.numpy() for name, tensor in tensors.items()}
    if "feature_names_in_" in fitted:
        fitted["feature_names_in_"] = np.array(fitted["feature_names_in_"], object)
    for name, value in (fitted | {"facts_": stored["facts"]}).items():
        setattr(estimator, name, value)
    return estimator


def plain_settings(estimator: LabelDistributionEstimator) -> dict[str, Any]:
    """The estimator's settings as JSON values."""
    return {name: _plain(value) for name, value in estimator.get_params().items()}


def _plain(value: object) -> object:
    # A generator's state is of no use once the fit is over.
    return None if isinstance(value, np.random.RandomState) else np.asarray(value).tolist()
