"""LDL-LCLR: Ren et al., "Label Distribution Learning with Label Correlations via Low-Rank
Approximation" (IJCAI 2019)."""

from functools import partial

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.spatial.distance import cdist

from ildl_local.baselines.maximum_entropy import MaximumEntropyModel, descend
from ildl_local.baselines.proximal import norm, shrink_rows, shrink_spectrum
from tailflower_core.array_types import Floats


class LDLLCLR(MaximumEntropyModel):
    """Learns label correlations S beside the model. ADMM minimises, subject to D = PS + E:

    KL(D, P) + lambda1 ||W||^2 + lambda2 ||E||_2,1 + lambda3 ||S||_* - lambda4 <S, K>

    K holds the squared distances between the labels' columns. The paper sums it over clusters of
    rows, which gives the same matrix for any clustering.
    """

    name = "ldl-lclr"

    def __init__(
        self,
        *,
        lambda1: NonNegativeFloat = 1e-4,
        lambda2: NonNegativeFloat = 1e-3,
        lambda3: NonNegativeFloat = 1e-3,
        lambda4: NonNegativeFloat = 1e-3,
        rho: PositiveFloat = 1.0,
        max_iter: PositiveInt = 100,
    ) -> None:
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.lambda3 = lambda3
        self.lambda4 = lambda4
        self.rho = rho
        self.max_iter = max_iter

    def _fit(self, features: Floats, degrees: Floats) -> None:
        (rows, columns), rho, identity = features.shape, self.rho, np.eye(self.n_labels_)
        distances = np.triu(cdist(degrees.T, degrees.T, "sqeuclidean"))
        self.coef_ = np.eye(columns, self.n_labels_)
        low_rank: Floats = identity
        correlations = low_rank
        residual, fit_multiplier = np.zeros((2, *degrees.shape))
        rank_multiplier = np.zeros_like(identity)
        for _ in range(self.max_iter):
            aim = degrees - residual + fit_multiplier / rho
            # Warm starts make a few steps enough; the steps add up over the iterations.
            self.coef_ = descend(
                self.coef_, features, degrees,
                ridge=self.lambda1, penalty=partial(constraint_error, aim, correlations, rho),
                steps=10, tolerance=1e-6,
            )  # fmt: skip
            p = self._predict(features)
            pull = low_rank + (self.lambda4 * distances - rank_multiplier) / rho
            correlations = np.linalg.solve(p.T @ p + identity, p.T @ aim + pull)
            unexplained = degrees - p @ correlations
            residual = shrink_rows((unexplained + fit_multiplier / rho).T, self.lambda2 / rho).T
            low_rank = shrink_spectrum(correlations + rank_multiplier / rho, self.lambda3 / rho)
            fit_multiplier += rho * (unexplained - residual)
            rank_multiplier += rho * (correlations - low_rank)

            primal_scale = max(norm(unexplained), norm(residual))
            dual_scale = max(norm(fit_multiplier), norm(rank_multiplier))
            if (
                norm(unexplained - residual) <= 1e-6 * rows**0.5 + 1e-5 * primal_scale
                and rho * norm(correlations - low_rank) <= 1e-6 * columns**0.5 + 1e-5 * dual_scale
            ):
                break


def constraint_error(
    aim: Floats, correlations: Floats, rho: float, p: Floats
) -> tuple[float, Floats]:
    """The augmented Lagrangian's two terms in P, with the square completed."""
    gap = p @ correlations - aim
    return rho / 2 * norm(gap) ** 2, rho * gap @ correlations.T
