"""The proximal operators of the norms that the ADMM baselines penalise."""

import numpy as np

from tailflower_core.array_types import Floats


def shrink_entries(matrix: Floats, threshold: float) -> Floats:
    """For the sum of absolute values."""
    shrunk: Floats = matrix - matrix.clip(-threshold, threshold)
    return shrunk


def shrink_rows(matrix: Floats, threshold: float) -> Floats:
    """For the sum of the rows' lengths."""
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    shrunk: Floats = matrix * np.maximum(lengths - threshold, 0) / np.maximum(lengths, 1e-300)
    return shrunk


def shrink_spectrum(matrix: Floats, threshold: float) -> Floats:
    """For the nuclear norm."""
    left, singular, right = np.linalg.svd(matrix, full_matrices=False)
    shrunk: Floats = (left * np.maximum(singular - threshold, 0)) @ right
    return shrunk


def norm(array: Floats) -> float:
    return float(np.linalg.norm(array))
