"""The training loop that RDA and the reshaped-loss networks share."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from scipy.special import xlogy

from ildl_local.estimator import LabelDistributionEstimator, Seed, generator
from ildl_local.gradients import Targets, log_softmax
from ildl_local.losses import LOSSES
from ildl_local.weights import ClippedAdamW, Layer, Layers
from tailflower_core.array_types import Floats

FillGradient = Callable[[Layers, Layers, Floats, Targets], float]


class NeuralEstimator(LabelDistributionEstimator):
    """Holds out `validation_rows`, and keeps the epoch with the lowest KL divergence on them.

    It holds out a fifth of the rows at most. With none held out, the last epoch is kept.
    After `fit`, `best_epoch_` and `validation_kl_` tell of the epoch kept.
    """

    loss: str
    hidden: int
    epochs: int
    batch_size: int
    lr: float
    weight_decay: float
    validation_rows: int
    random_state: Seed

    @abstractmethod
    def _shapes(self) -> list[tuple[int, int]]: ...

    @abstractmethod
    def _gradient(self, random: np.random.Generator) -> FillGradient: ...

    def _predictor(self, layers: Layers) -> list[Layer]:
        return layers.each

    def _fit(self, features: Floats, degrees: Floats) -> None:
        random = generator(self.random_state)
        order = random.permutation(len(features))
        features, degrees = features.astype(np.float32)[order], degrees.astype(np.float32)[order]
        held = min(self.validation_rows, len(features) // 5)
        inputs, targets = features[held:], Targets.shaped_by(LOSSES[self.loss], degrees[held:])

        layers, gradient = Layers(self._shapes()), Layers(self._shapes())
        layers.initialise(random)
        # The scale that the first layer would have had with the constant columns kept.
        layers.each[0].weight[:] *= (len(self.columns_) / self.n_features_in_) ** 0.5
        optimiser = ClippedAdamW(layers, gradient, self.lr, self.weight_decay)
        fill = self._gradient(random)
        self.weights_, self.best_epoch_, lowest = layers.flat, self.epochs, np.inf
        entropy = -xlogy(degrees[:held], degrees[:held]).sum()
        for epoch in range(1, self.epochs + 1):
            order = random.permutation(len(inputs))
            for start in range(0, len(order), self.batch_size):
                rows = order[start : start + self.batch_size]
                fill(layers, gradient, inputs.take(rows, 0), targets.take(rows))
                optimiser.step()
            if held:
                log_p = self._log_predict(layers, features[:held])
                error = float(-np.vdot(degrees[:held], log_p) - entropy) / held
                if error < lowest:
                    self.weights_, self.best_epoch_, lowest = layers.flat.copy(), epoch, error
        self.validation_kl_ = lowest if lowest < np.inf else None

    def _predict(self, features: Floats) -> Floats:
        return np.exp(self._log_predict(self._layers(), features))

    def _layers(self) -> Layers:
        return Layers(self._shapes(), self.weights_)

    def _log_predict(self, layers: Layers, features: Floats) -> Floats:
        *hidden, last = self._predictor(layers)
        for layer in hidden:
            features = np.maximum(layer(features), 0)
        return log_softmax(last(features))
