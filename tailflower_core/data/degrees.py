"""Turn degrees, vote counts or percentages into label distributions."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tailflower_core.errors import InputError

_ROUNDING = 0.02


def to_distributions(
    degrees: NDArray[np.float64], places: Sequence[str], notes: list[str]
) -> NDArray[np.float64]:
    """Scale each row to sum to 1. `places` names the rows in messages."""
    for wrong, cause in (
        (~np.isfinite(degrees).all(1), "a degree is missing"),
        ((degrees < 0).any(1), "a degree is negative"),
        (~degrees.any(1), "all degrees are zero"),
    ):
        if wrong.any():
            others = f" (as in {wrong.sum() - 1:,} more rows)" if wrong.sum() > 1 else ""
            raise InputError(
                f"{places[int(wrong.argmax())]}: {cause}{others}. A row needs a degree of 0 or "
                "more for every label, and one above 0. Correct the row, or remove it."
            )
    totals = degrees.sum(1, keepdims=True)
    if not np.allclose(totals, 1, rtol=0, atol=1e-4):
        if np.allclose(totals, 100, rtol=_ROUNDING):
            kind = "are percentages"
        elif (degrees == degrees.round()).all():
            kind = "are vote counts"
        else:
            kind = f"of a row sum to between {totals.min():.4g} and {totals.max():.4g}"
        notes.append(f"The degrees {kind}; each row was normalised to sum to 1.")
    distributions: NDArray[np.float64] = degrees / totals
    return distributions
