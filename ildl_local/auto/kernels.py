"""Kernel ridge regression, with the penalty chosen by exact leave-one-out error."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import eigh
from sklearn.metrics.pairwise import euclidean_distances

from tailflower_core.array_types import Floats

_PENALTIES = np.logspace(-2.5, 2, 10)


def kernels(features: Floats, landmarks: Floats, radius: float) -> Iterator[Floats]:
    """Rows x landmarks: a broad exponential kernel, a Gaussian one and a narrow exponential one."""
    distance = euclidean_distances(features, landmarks.astype(features.dtype)) / radius
    yield np.exp(-distance / 2)
    yield np.exp(-(distance**2) / 2)
    yield np.exp(-2 * distance)


def fit_ridge(kernel: Floats, targets: Floats) -> tuple[Floats, Floats]:
    """Return the landmarks' coefficients, and each row's prediction had it been left out.

    The landmarks are the first rows. With fewer landmarks than rows, this is Nystrom's method.
    """
    count = kernel.shape[1]
    if count == len(kernel):
        spectrum, basis = np.linalg.eigh(kernel)
        spectrum = spectrum.clip(min=1e-12)
        basis /= np.sqrt(spectrum)
        design = basis * spectrum
    else:
        spectrum, basis = eigh(kernel.T @ kernel, kernel[:count] + 1e-4 * np.eye(count))
        design = kernel @ basis
    projected = design.T @ targets
    inverses = 1 / (spectrum.clip(min=0) + _PENALTIES[:, None])
    leverages = inverses @ np.square(design).T
    residuals = (
        (targets - design @ (inverse[:, None] * projected)) / (1 - leverage[:, None])
        for inverse, leverage in zip(inverses, leverages, strict=True)
    )
    best, left_out = min(enumerate(residuals), key=lambda pair: float(np.vdot(pair[1], pair[1])))
    return basis @ (inverses[best, :, None] * projected), targets - left_out
