"""From the members' deviations about the training mean to one distribution."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from ildl_local.metrics import kl_by_row
from tailflower_core.array_types import Floats


def distributions(deviations: Floats, mean: Floats, softness: float) -> Floats:
    """Add deviations to `mean` through a softplus, which keeps degrees positive.

    A low `softness` is a plain sum, cut off at zero; a high one acts as a softmax does.
    """
    width = softness * np.sqrt(mean)
    origin = mean + width * np.log(-np.expm1(-mean / width))
    degrees: Floats = width * np.logaddexp(0, (origin + deviations) / width) + 1e-9
    return np.asarray(degrees / degrees.sum(1, keepdims=True))


def calibrate(members: Floats, degrees: Floats, mean: Floats) -> tuple[Floats, float]:
    """Each member's weight and the softness, from out-of-fold deviations: members x rows x labels.

    The weights' sum is free, so it shrinks the model to the mean when features say nothing. Their
    shares start equal, and part only as far as the number of rows supports.
    """

    def weights(values: Floats) -> Floats:
        return np.asarray(values[0] * softmax(values[2:]))

    def cost(values: Floats) -> float:
        predicted = distributions(
            np.tensordot(weights(values), members, 1), mean, np.exp(values[1])
        )
        divergence = max(kl_by_row(degrees, predicted).mean(), 0) + 1e-9
        return float(np.log(divergence) + values[2:] @ values[2:] / len(degrees))

    start = [1.0, -2.0, *[0.0] * len(members)]
    bounds = [(0, 5), (-3, 0.5), *[(-5, 5)] * len(members)]
    found = minimize(cost, start, method="L-BFGS-B", bounds=bounds, options={"maxiter": 40}).x
    return weights(found), float(np.exp(found[1]))


def foreseen_shift(deviations: Floats, degrees: Floats, shift: Floats) -> Floats:
    """How much of a `shift` in the mean degrees the model follows by itself, through the features.

    Correcting for that part too would count it twice. Under label shift, the regression of
    predictions on true degrees stays the same; it is shrunk to one slope for all labels.
    """
    centred = degrees - degrees.mean(0)
    scatter, cross = centred.T @ centred, centred.T @ deviations
    total = np.trace(scatter) + 1e-12
    slope, ridge = max(np.trace(cross), 0) / total, 0.2 * total / len(shift) * np.eye(len(shift))
    return np.asarray(shift @ np.linalg.solve(scatter + ridge, cross + slope * ridge))
