"""EDL-LRL: Jia et al., "Facial Emotion Distribution Learning by Exploiting Low-Rank Label
Correlations Locally" (CVPR 2019)."""

from functools import partial

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from ildl_local.baselines.maximum_entropy import MaximumEntropyModel, cluster_rows, descend
from ildl_local.baselines.proximal import norm, shrink_spectrum
from ildl_local.estimator import Seed, generator
from tailflower_core.array_types import Floats


class EDLLRL(MaximumEntropyModel):
    """Minimises, by ADMM, over the predictions P_v of each cluster of similar distributions:

    ||P - D||^2 / 2 + lambda1 ||W||^2 + lambda2 sum_v ||P_v||_*
    """

    name = "edl-lrl"

    def __init__(
        self,
        *,
        lambda1: NonNegativeFloat = 1e-3,
        lambda2: NonNegativeFloat = 1e-2,
        clusters: PositiveInt = 5,
        max_iter: PositiveInt = 50,
        random_state: Seed = None,
    ) -> None:
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.clusters = clusters
        self.max_iter = max_iter
        self.random_state = random_state

    def _fit(self, features: Floats, degrees: Floats) -> None:
        random = generator(self.random_state)
        groups = cluster_rows(degrees, self.clusters, random)
        self.coef_ = random.random((features.shape[1], self.n_labels_))
        low_rank, multiplier = np.zeros((2, *degrees.shape))
        rho, previous = 1e-6, np.inf
        for _ in range(self.max_iter):
            penalty = partial(augmented_error, degrees, low_rank, multiplier, rho)
            self.coef_ = descend(
                self.coef_, features, None,
                ridge=self.lambda1, penalty=penalty, steps=10, tolerance=1e-3,
            )  # fmt: skip
            p = self._predict(features)
            for rows in groups:
                low_rank[rows] = shrink_spectrum(
                    p[rows] + multiplier[rows] / rho, self.lambda2 / rho
                )
            multiplier += rho * (p - low_rank)
            rho = min(1.1 * rho, 1e6)

            ranks = sum(float(np.linalg.norm(low_rank[rows], "nuc")) for rows in groups)
            value = norm(p - degrees) ** 2 / 2 + self.lambda1 * norm(self.coef_) ** 2
            value += self.lambda2 * ranks
            if value > previous - 1e-8:
                break
            previous = value


def augmented_error(
    degrees: Floats, low_rank: Floats, multiplier: Floats, rho: float, p: Floats
) -> tuple[float, Floats]:
    error, gap = p - degrees, p - low_rank
    value = norm(error) ** 2 / 2 + float(np.vdot(multiplier, gap)) + rho / 2 * norm(gap) ** 2
    return value, error + multiplier + rho * gap
