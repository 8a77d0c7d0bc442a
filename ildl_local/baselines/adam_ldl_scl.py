"""Adam-LDL-SCL: Jia et al., "Label Distribution Learning with Label Correlations on Local
Samples" (TKDE 2021)."""

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy.spatial.distance import cdist
from sklearn.linear_model import Ridge

from ildl_local.baselines.maximum_entropy import cluster_rows, through_softmax
from ildl_local.estimator import LabelDistributionEstimator, Seed, generator
from ildl_local.gradients import log_softmax
from tailflower_core.array_types import Floats

_SMALLEST_CODE = 1e-6


class AdamLDLSCL(LabelDistributionEstimator):
    """Gives each row a learned code C over the clusters of distributions, whose means are q.

    With P = softmax(XW + CU), `steps` steps of Adam minimise, as mu falls to zero:

    KL(D, P) + lambda1 ||W||^2 + lambda2 ||U||^2 + sum (lambda3 C_ij ||P_i - q_j||^2 + mu / C_ij)

    A linear regression supplies the codes of new rows.
    """

    name = "adam-ldl-scl"

    def __init__(
        self,
        *,
        lambda1: NonNegativeFloat = 1e-3,
        lambda2: NonNegativeFloat = 1e-3,
        lambda3: NonNegativeFloat = 1e-3,
        clusters: PositiveInt = 14,
        steps: PositiveInt = 300,
        batch_size: PositiveInt = 50,
        lr: PositiveFloat = 1e-3,
        random_state: Seed = None,
    ) -> None:
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.lambda3 = lambda3
        self.clusters = clusters
        self.steps = steps
        self.batch_size = batch_size
        self.lr = lr
        self.random_state = random_state

    def _fit(self, features: Floats, degrees: Floats) -> None:
        random = generator(self.random_state)
        groups = cluster_rows(degrees, self.clusters, random)
        centres = np.stack([degrees[rows].mean(0) for rows in groups])
        codes = np.full((len(features), len(groups)), _SMALLEST_CODE)
        for cluster, rows in enumerate(groups):
            codes[rows, cluster] = 1
        coef = np.ones((features.shape[1], self.n_labels_))
        code_coef = np.ones((len(groups), self.n_labels_))
        unknowns = coef, code_coef, codes
        moments = [np.zeros((2, *unknown.shape)) for unknown in unknowns]

        previous = np.inf
        for step in range(1, self.steps + 1):
            value, by_logits, by_codes = row_terms(
                features @ coef + codes @ code_coef, degrees, codes, centres, self.lambda3
            )
            barrier = 0.1 ** (step - 1) / codes
            value += self.lambda1 * (coef**2).sum() + self.lambda2 * (code_coef**2).sum()
            value += barrier.sum()
            if abs(value - previous) < 1e-4:
                break
            previous = value
            batch = random.permutation(len(features))[: self.batch_size]
            gradients = (
                features[batch].T @ by_logits[batch] + 2 * self.lambda1 * coef,
                codes[batch].T @ by_logits[batch] + 2 * self.lambda2 * code_coef,
                by_logits @ code_coef.T + by_codes - barrier / codes,
            )
            for unknown, gradient, (mean, square) in zip(unknowns, gradients, moments, strict=True):
                mean += 0.1 * (gradient - mean)
                square += 0.001 * (gradient**2 - square)
                spread = np.sqrt(square / (1 - 0.999**step)) + 1e-8
                unknown -= self.lr * mean / (1 - 0.9**step) / spread
            np.maximum(codes, _SMALLEST_CODE, out=codes)

        # Both stages are linear, so they fold into one map.
        regression = Ridge(alpha=1e-3).fit(features, codes @ code_coef)
        self.coef_, self.intercept_ = coef + regression.coef_.T, regression.intercept_

    def _predict(self, features: Floats) -> Floats:
        return np.exp(log_softmax(features @ self.coef_ + self.intercept_))


def row_terms(
    logits: Floats, degrees: Floats, codes: Floats, centres: Floats, weight: float
) -> tuple[float, Floats, Floats]:
    """Cross-entropy plus the lambda3 term, with its gradients in the logits and in the codes."""
    log_p = log_softmax(logits)
    p = np.exp(log_p)
    by_codes = weight * cdist(p, centres, "sqeuclidean")
    by_p = 2 * weight * (codes.sum(1, keepdims=True) * p - codes @ centres)
    value = float(np.vdot(codes, by_codes) - np.vdot(degrees, log_p))
    return value, p - degrees + through_softmax(p, by_p), by_codes
