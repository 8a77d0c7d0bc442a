"""Centre and scale numbers, and notice a site whose numbers are on another scale."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

CLIP = 10.0
"""A drafted schema bounds scaled numbers, so that one wild value cannot derail training."""
_FLOAT32_LIMIT = 1e30


def fit_scaling(values: NDArray[Any]) -> tuple[float, float]:
    """The mean and deviation of the values that are there, rounded to be read by people."""
    present = values[~np.isnan(values)].astype(np.float64, copy=False)
    # Indicators stay 0 or 1, like categories: scaling would make the rarest the loudest.
    if ((present == 0) | (present == 1)).all():
        return 0.0, 1.0
    centre, spread = float(present.mean()), float(present.std())
    if spread <= abs(centre) * 1e-12:
        return float(present[0]), 1.0
    digits = 3 - math.floor(math.log10(spread))
    return round(centre, digits), round(spread, digits)


def scaled(values: NDArray[Any], centre: Any, scale: Any, clip: float | None) -> NDArray[Any]:
    """Missing values stay NaN."""
    result: NDArray[Any] = np.subtract(values, centre, dtype=np.float64)
    result /= scale
    bound = clip or _FLOAT32_LIMIT
    return result.clip(-bound, bound, out=result)


def on_another_scale(count: int, total: float, squares: float) -> bool:
    """Whether scaled values, given by their sums, lie far from where the schema expects them."""
    if count < 10:
        return False
    mean, mean_square = total / count, squares / count
    shrunk = abs(mean) > 1 and 1e-9 < mean_square - mean**2 < 0.01
    return mean_square > 16 or shrunk
