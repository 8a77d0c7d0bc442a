"""What every label-distribution estimator shares: checks on input, scaling, and the score."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ConfigDict, Field, ValidationError, validate_call
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import ThreadpoolController

from ildl_local.metrics import kl_by_row
from tailflower_core.array_types import Floats
from tailflower_core.engine.cores import torch_threads
from tailflower_core.errors import InputError, RunError

Seed = Annotated[int, Field(ge=0, lt=2**32)] | np.random.RandomState | None
_thread_pools = cache(ThreadpoolController)


class LabelDistributionEstimator(BaseEstimator, ABC):  # type: ignore[misc]
    """Learns a distribution over labels from each row of features.

    Subclasses see features scaled to [0, 1] by the training rows' range, without the columns that
    are constant there. Their settings are checked against the constructor's annotations, and
    their fitted attributes are arrays or JSON values, so that `save_estimator` can store them.
    """

    name: ClassVar[str]

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to features `X` (n x d) and degrees `y` (n x c); each row of `y` is scaled to 1."""
        self.check_settings()
        features, degrees = self._checked(X, reset=True), _distributions(y)
        with _as_input_error():
            check_consistent_length(features, degrees)
        low, high = features.min(0), features.max(0)
        varying = np.flatnonzero(high > low)
        self.columns_ = varying if len(varying) else np.zeros(1, np.intp)
        self.low_ = low[self.columns_].astype(np.float64)
        self.span_ = (high[self.columns_] - self.low_) if len(varying) else np.ones(1)
        self.n_labels_ = degrees.shape[1]
        try:
            with _one_thread(), np.errstate(all="ignore"):
                self._fit(self._scaled(features), degrees)
                first = self._predict(self._scaled(features[:1]))
        except MemoryError:
            raise RunError(
                f"{self.name} ran out of memory. Use a smaller model, or fewer rows or features."
            ) from None
        if not np.isfinite(first).all():
            raise RunError(f"{self.name} diverged. Lower its learning rate or its penalties.")
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Return a distribution for each row: n x c, with rows that sum to 1."""
        with _one_thread():
            return self._predict(self._prepared(X))

    def score(self, X: ArrayLike, y: ArrayLike) -> float:
        """Minus the mean KL divergence, so that a search for the greatest finds the best."""
        return -float(kl_by_row(_distributions(y), self.predict(X)).mean())

    def check_settings(self) -> None:
        """Raise an `InputError` that names each setting which is out of range."""
        settings = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in self.get_params().items()
        }
        try:
            _checked_constructor(type(self))(object.__new__(type(self)), **settings)
        except ValidationError as error:
            problems = {problem["loc"][0]: problem for problem in reversed(error.errors())}
            lines = (
                f"{self.name}: {key} {problem['msg'].removeprefix('Input ')}, "
                f"but is {problem['input']!r}."
                for key, problem in problems.items()
            )
            raise InputError("\n".join(lines)) from None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags

    @abstractmethod
    def _fit(self, features: Floats, degrees: Floats) -> None: ...

    @abstractmethod
    def _predict(self, features: Floats) -> Floats: ...

    def _prepared(self, X: ArrayLike) -> Floats:
        check_is_fitted(self)
        return self._scaled(self._checked(X, reset=False))

    def _checked(self, X: ArrayLike, *, reset: bool) -> Floats:
        with _as_input_error():
            checked = validate_data(
                self, X, reset=reset, ensure_min_samples=2 if reset else 1,
                accept_sparse="csr", dtype=[np.float64, np.float32],
            )  # fmt: skip
        return np.asarray(checked.toarray() if issparse(checked) else checked)

    def _scaled(self, features: Floats) -> Floats:
        scaled: Floats = (features.take(self.columns_, axis=1) - self.low_) / self.span_
        return scaled.clip(-1e12, 1e12, out=scaled)


def generator(random_state: Seed) -> np.random.Generator:
    """Turn scikit-learn's `random_state` into a NumPy generator."""
    return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))


@cache
def _checked_constructor(kind: type[LabelDistributionEstimator]) -> Any:
    if kind.__init__ is object.__init__:
        return lambda estimator: None
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False, strict=True)
    return validate_call(config=config)(kind.__init__)


@contextmanager
def _one_thread() -> Iterator[None]:
    """The matrices are small, and the result must not depend on the number of cores."""
    with torch_threads(1), _thread_pools().limit(limits=1):
        yield


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def _distributions(y: ArrayLike) -> Floats:
    with _as_input_error():
        degrees = check_array(y, dtype=np.float64, ensure_all_finite=False, ensure_2d=False)
    if degrees.ndim != 2 or degrees.shape[1] < 2:
        raise InputError(
            f"y needs a column of degrees for each of two or more labels, but has shape "
            f"{degrees.shape}."
        )
    totals = degrees.sum(1, keepdims=True)
    wrong = np.flatnonzero(~(np.isfinite(totals) & (totals > 0) & (degrees >= 0)).all(1))
    if len(wrong):
        raise InputError(
            f"y[{wrong[0]}] is {degrees[wrong[0]].tolist()}, which is no distribution: degrees "
            "cannot be negative, missing or all zero. Correct or remove the row."
        )
    return np.asarray(degrees / totals)
