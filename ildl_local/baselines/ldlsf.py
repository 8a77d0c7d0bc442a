"""LDLSF: Ren et al., "Label Distribution Learning with Label-Specific Features" (IJCAI 2019)."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from ildl_local.baselines.proximal import norm, shrink_entries, shrink_rows
from ildl_local.estimator import LabelDistributionEstimator
from tailflower_core.array_types import Floats


class LDLSF(LabelDistributionEstimator):
    """A linear model, W = W1 + W2, of features specific to a label and features that all share.

    ADMM minimises, with L the Laplacian of the labels' correlations and subject to XW 1 = 1:

    ||XW - D||^2 / 2 + lambda1 ||W1||_1 + lambda2 ||W2||_2,1 + lambda3 tr(XW L W'X')

    Negative outputs are predicted as exact zeros, which KL divergence punishes heavily.
    """

    name = "ldlsf"

    def __init__(
        self,
        *,
        lambda1: NonNegativeFloat = 1e-4,
        lambda2: NonNegativeFloat = 1e-2,
        lambda3: NonNegativeFloat = 1e-3,
        rho: PositiveFloat = 1e-3,
        max_iter: PositiveInt = 100,
    ) -> None:
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.lambda3 = lambda3
        self.rho = rho
        self.max_iter = max_iter

    def _fit(self, features: Floats, degrees: Floats) -> None:
        (rows, columns), labels, rho = features.shape, self.n_labels_, self.rho
        # The W step solves X'X W B + rho W = H, which is diagonal in these two bases.
        _, singular, basis = np.linalg.svd(features, full_matrices=False)
        coupling = np.eye(labels) + 2 * self.lambda3 * _laplacian(degrees) + rho
        label_values, label_basis = np.linalg.eigh(coupling)
        change = 1 / (np.outer(singular**2, label_values) + rho) - 1 / rho

        shared: Floats = np.eye(columns, labels) / 2
        specific = shared
        split_multiplier, sum_multiplier = np.zeros((columns, labels)), np.zeros((rows, 1))
        for _ in range(self.max_iter):
            right = features.T @ (degrees + rho - sum_multiplier)
            right += rho * (specific + shared) - split_multiplier
            coef = right / rho + basis.T @ (basis @ right @ label_basis * change) @ label_basis.T
            before, aim = (specific, shared), coef + split_multiplier / rho
            specific = shrink_entries(aim - shared, self.lambda1 / rho)
            shared = shrink_rows(aim - specific, self.lambda2 / rho)
            gap = coef - specific - shared
            split_multiplier += rho * gap
            sum_multiplier += rho * (features @ coef.sum(1, keepdims=True) - 1)

            moved = rho * max(norm(specific - before[0]), norm(shared - before[1]))
            primal_scale = max(norm(coef), norm(specific + shared))
            dual_scale = max(norm(split_multiplier), norm(sum_multiplier))
            if (
                norm(gap) <= 1e-4 * rows**0.5 + 1e-2 * primal_scale
                and moved <= 1e-4 * columns**0.5 + 1e-2 * dual_scale
            ):
                break
        self.coef_ = coef

    def _predict(self, features: Floats) -> Floats:
        outputs = np.maximum(features @ self.coef_, 0)
        outputs[~outputs.any(1)] = 1
        return np.asarray(outputs / outputs.sum(1, keepdims=True))


def _laplacian(degrees: Floats) -> Floats:
    """Of the labels' Pearson correlations, which are 0 for a constant label."""
    centred = degrees - degrees.mean(0)
    unit = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    correlations = unit.T @ unit
    return np.asarray(np.diag(correlations.sum(1)) - correlations)
