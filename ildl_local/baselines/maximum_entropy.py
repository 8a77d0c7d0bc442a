"""The model softmax(XW), and the pieces that fitting it takes."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from sklearn.cluster import KMeans

from ildl_local.estimator import LabelDistributionEstimator
from ildl_local.gradients import log_softmax
from tailflower_core.array_types import Floats, Indices

Penalty = Callable[[Floats], tuple[float, Floats]]
"""From the predicted distributions to a value, and its gradient with respect to them."""


class MaximumEntropyModel(LabelDistributionEstimator):
    coef_: Floats

    def _predict(self, features: Floats) -> Floats:
        return np.exp(log_softmax(features @ self.coef_))


def objective(
    coef: Floats, features: Floats, degrees: Floats | None, ridge: float, penalty: Penalty | None
) -> tuple[float, Floats]:
    """Cross-entropy against `degrees` + `ridge` ||W||^2 + `penalty`, and the gradient in W."""
    log_p = log_softmax(features @ coef)
    p = np.exp(log_p)
    value, by_logits = ridge * float(np.vdot(coef, coef)), np.zeros_like(p)
    if degrees is not None:
        value -= float(np.vdot(degrees, log_p))
        by_logits += p - degrees
    if penalty is not None:
        extra, by_p = penalty(p)
        value += extra
        by_logits += through_softmax(p, by_p)
    return value, features.T @ by_logits + 2 * ridge * coef


def through_softmax(p: Floats, by_p: Floats) -> Floats:
    """Turn a gradient with respect to the distributions into one with respect to their logits."""
    by_logits: Floats = p * (by_p - (by_p * p).sum(1, keepdims=True))
    return by_logits


def descend(
    start: Floats,
    features: Floats,
    degrees: Floats | None,
    *,
    ridge: float = 0.0,
    penalty: Penalty | None = None,
    steps: int,
    tolerance: float,
) -> Floats:
    """Minimise `objective` by L-BFGS, until the gradient is within `tolerance`."""

    def flat_objective(flat: Floats) -> tuple[float, Floats]:
        value, gradient = objective(flat.reshape(start.shape), features, degrees, ridge, penalty)
        return value, gradient.ravel()

    options = {"maxiter": steps, "gtol": tolerance}
    found = minimize(flat_objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(found.x).reshape(start.shape)


def cluster_rows(degrees: Floats, clusters: int, random: np.random.Generator) -> list[Indices]:
    """The rows of each k-means cluster, of which there are no more than distinct rows."""
    rounded = degrees.round(6)
    count = min(clusters, len(np.unique(rounded, axis=0)))
    found = KMeans(count, random_state=int(random.integers(2**31))).fit_predict(rounded)
    return [np.flatnonzero(found == cluster) for cluster in np.unique(found)]
