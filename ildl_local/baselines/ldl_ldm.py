"""LDL-LDM: Wang and Geng, "Label Distribution Learning by Exploiting Label Distribution
Manifold" (TNNLS 2021)."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from ildl_local.baselines.maximum_entropy import MaximumEntropyModel, cluster_rows, descend
from ildl_local.estimator import Seed, generator
from tailflower_core.array_types import Floats, Indices


class LDLLDM(MaximumEntropyModel):
    """Asks that each predicted label follow from the others as it does in the true degrees, over
    all rows (by the matrix Z) and within each cluster v:

    KL(D, P) + lambda1 ||W||^2 / 2 + lambda2 ||P - PZ||^2 + lambda3 sum_v ||P_v - P_v Z_v||^2
    """

    name = "ldl-ldm"

    def __init__(
        self,
        *,
        lambda1: NonNegativeFloat = 1e-3,
        lambda2: NonNegativeFloat = 1.0,
        lambda3: NonNegativeFloat = 1.0,
        clusters: PositiveInt = 10,
        max_iter: PositiveInt = 300,
        random_state: Seed = None,
    ) -> None:
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.lambda3 = lambda3
        self.clusters = clusters
        self.max_iter = max_iter
        self.random_state = random_state

    def _fit(self, features: Floats, degrees: Floats) -> None:
        groups = cluster_rows(degrees, self.clusters, generator(self.random_state))
        overall = self.lambda2 * _manifold_form(degrees)
        local = self.lambda3 if len(groups) > 1 else 0
        forms = [overall + local * _manifold_form(degrees[rows]) for rows in groups]
        self.coef_ = descend(
            np.eye(features.shape[1] + 1, self.n_labels_), _with_ones(features), degrees,
            ridge=self.lambda1 / 2, penalty=partial(manifold_error, groups, forms),
            steps=self.max_iter, tolerance=1e-6,
        )  # fmt: skip

    def _predict(self, features: Floats) -> Floats:
        return super()._predict(_with_ones(features))


def manifold_error(
    groups: Sequence[Indices], forms: Sequence[Floats], p: Floats
) -> tuple[float, Floats]:
    half = np.empty_like(p)
    for rows, form in zip(groups, forms, strict=True):
        half[rows] = p[rows] @ form
    return float(np.vdot(p, half)), 2 * half


def _manifold_form(degrees: Floats) -> Floats:
    """(I - Z)(I - Z)', where column j of Z rebuilds label j from the other labels."""
    labels = degrees.shape[1]
    remainder = np.eye(labels)
    for label in range(labels):
        others = np.arange(labels) != label
        offsets = degrees[:, others] - degrees[:, [label]]
        gram = offsets.T @ offsets
        gram += 1e-3 * (np.trace(gram) or 1) * np.eye(labels - 1)
        weights = np.linalg.solve(gram, np.ones(labels - 1))
        remainder[others, label] = -weights / weights.sum()
    return remainder @ remainder.T


def _with_ones(features: Floats) -> Floats:
    return np.column_stack([features, np.ones(len(features))])
