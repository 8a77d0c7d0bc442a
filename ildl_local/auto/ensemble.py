"""The default estimator."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import PositiveInt

from ildl_local.auto.calibration import calibrate, distributions, foreseen_shift
from ildl_local.auto.kernels import fit_ridge, kernels
from ildl_local.auto.population import resolve_population, training_mean
from ildl_local.estimator import LabelDistributionEstimator, Seed, generator
from ildl_local.gradients import log_softmax
from ildl_local.rda import RDA
from tailflower_core.array_types import Floats

_FOLDS = 4
_KERNEL_ROWS = 10_000
_PREDICTED_AT_ONCE = 2_000


class Auto(LabelDistributionEstimator):
    """Four RDA networks and three kernel regressions, weighted and shrunk by their out-of-fold
    predictions, then moved to the population that the model is for.

    `population` is "training" (rows like the training rows), "balanced" (all labels have the same
    mean degree), a share for each label, or "auto", which looks for marks of selection in the
    training rows. After `fit`, `assumption_` says what was assumed and `population_` is its mean.

    The kernel regressions keep the features of up to `landmarks` training rows in the model.
    """

    name = "auto"

    def __init__(
        self,
        *,
        population: Literal["auto", "training", "balanced"]
        | Sequence[float]
        | np.ndarray[Any, Any] = "auto",
        landmarks: PositiveInt = 1_500,
        random_state: Seed = None,
    ) -> None:
        self.population = population
        self.landmarks = landmarks
        self.random_state = random_state

    def _fit(self, features: Floats, degrees: Floats) -> None:
        self.population_, self.assumption_ = resolve_population(self.population, degrees)
        self.mean_ = training_mean(degrees)
        random = generator(self.random_state)
        order = random.permutation(len(features))
        features, degrees = features[order], degrees[order]
        by_networks = self._fit_networks(features, degrees, random)[:_KERNEL_ROWS]
        features, degrees = features[:_KERNEL_ROWS], degrees[:_KERNEL_ROWS]
        members = np.stack([by_networks, *self._fit_kernels(features, degrees)])

        self.weights_, self.softness_ = calibrate(members, degrees, self.mean_)
        # With the weights summing to 1, deviations are on the scale of the degrees.
        gain = float(self.weights_.sum())
        blended = np.tensordot(self.weights_ / max(gain, 1e-12), members, 1)
        self.offset_ = -gain * foreseen_shift(blended, degrees, self.population_ - self.mean_)

    def _fit_networks(
        self, features: Floats, degrees: Floats, random: np.random.Generator
    ) -> Floats:
        """Train one for each fold, on plain KL divergence: the skew is corrected afterwards."""
        rows = len(features)
        folds, layers = np.arange(rows) % _FOLDS, []
        out_of_fold = np.zeros_like(degrees)
        for fold in range(min(_FOLDS, rows)):
            # Fewer than three rows leave too few to hold any out.
            train = folds != fold if rows > 2 else folds >= 0
            network = RDA(
                loss="kl",
                lambda2=1e-3,
                epochs=int(np.clip(40_000 / rows, 12, 100)),
                batch_size=int(np.clip(rows / 100, 50, 200)),
                validation_rows=1_000,
                random_state=int(random.integers(2**31)),
            ).fit(features[train], degrees[train])
            out_of_fold[folds == fold] = network.predict(features[folds == fold])
            encoder, decoder = network.prediction_layers()
            layers.append((*encoder, *decoder))
        self.encoders_, self.encoder_biases_, self.decoders_, self.decoder_biases_ = (
            np.stack(arrays) for arrays in zip(*layers, strict=True)
        )
        return out_of_fold - self.mean_

    def _fit_kernels(self, features: Floats, degrees: Floats) -> Sequence[Floats]:
        self.landmarks_ = features[: self.landmarks].astype(np.float32)
        self.radius_ = float(np.sqrt(features.var(0).sum())) or 1.0
        rounded = features.astype(np.float32).astype(np.float64)
        fits = [
            fit_ridge(kernel, degrees - self.mean_)
            for kernel in kernels(rounded, self.landmarks_, self.radius_)
        ]
        coefficients, left_out = zip(*fits, strict=True)
        self.coefficients_ = np.stack(coefficients)
        return left_out

    def _predict(self, features: Floats) -> Floats:
        chunks = np.split(features, range(_PREDICTED_AT_ONCE, len(features), _PREDICTED_AT_ONCE))
        deviations = np.concatenate([self._deviations(chunk) for chunk in chunks])
        return distributions(deviations + self.offset_, self.population_, self.softness_)

    def _deviations(self, features: Floats) -> Floats:
        hidden = np.maximum(features @ self.encoders_ + self.encoder_biases_[:, None], 0)
        logits = hidden @ self.decoders_ + self.decoder_biases_[:, None]
        members = [np.exp(log_softmax(logits)).mean(0) - self.mean_]
        similarities = kernels(features, self.landmarks_, self.radius_)
        members += map(np.matmul, similarities, self.coefficients_)
        return np.tensordot(self.weights_, np.stack(members), 1)
