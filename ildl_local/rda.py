"""Representation Distribution Alignment, as published."""

from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ildl_local.estimator import Seed
from ildl_local.gradients import Targets, rda_gradient, rda_shapes
from ildl_local.neural import FillGradient, NeuralEstimator
from ildl_local.weights import Layer, Layers
from tailflower_core.array_types import Floats


class RDA(NeuralEstimator):
    """Zhao et al., "Imbalanced Label Distribution Learning" (AAAI 2023), with the defaults of the
    authors' program.

    `loss` is the prediction loss. The lambdas weigh, in order: recovering the degrees from their
    own representation; the divergence of the feature representation from the label one; and the
    mismatch between the cosine similarities of the two.

    >>> features, degrees = [[0.0], [1.0]], [[0.9, 0.1], [0.2, 0.8]]
    >>> RDA(random_state=0).fit(features, degrees).predict(features).argmax(1).tolist()
    [0, 1]
    """

    name = "rda"

    def __init__(
        self,
        *,
        loss: Literal["kl", "ofr-fl", "ofr-cb", "ofr-db"] = "ofr-db",
        lambda1: NonNegativeFloat = 0.1,
        lambda2: NonNegativeFloat = 0.1,
        lambda3: NonNegativeFloat = 0.1,
        hidden: PositiveInt = 100,
        epochs: PositiveInt = 300,
        batch_size: PositiveInt = 50,
        lr: PositiveFloat = 1e-3,
        weight_decay: NonNegativeFloat = 1e-4,
        validation_rows: NonNegativeInt = 20,
        random_state: Seed = None,
    ) -> None:
        self.loss = loss
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.lambda3 = lambda3
        self.hidden = hidden
        self.epochs = epochs
        self.batch_size = batch_size
        self.lr = lr
        self.weight_decay = weight_decay
        self.validation_rows = validation_rows
        self.random_state = random_state

    def representations(self, X: ArrayLike, y: ArrayLike) -> tuple[Floats, Floats]:
        """The means of each row's feature representation and of its label representation."""
        features = self._prepared(X)
        feature_encoder, label_encoder, _, feature_mean, label_mean, *_ = self._layers().each
        return feature_mean(feature_encoder(features)), label_mean(label_encoder(np.asarray(y)))

    def prediction_layers(self) -> tuple[Layer, Layer]:
        """The two layers, with a ReLU between, that give logits from unscaled features."""
        encoder, decoder = self._predictor(self._layers())
        weight = np.zeros((self.n_features_in_, self.hidden))
        weight[self.columns_] = encoder.weight / self.span_[:, None]
        return Layer(weight, encoder.bias - self.low_ @ weight[self.columns_]), decoder

    def _shapes(self) -> list[tuple[int, int]]:
        return rda_shapes(len(self.columns_), self.n_labels_, self.hidden)

    def _predictor(self, layers: Layers) -> list[Layer]:
        return [layers.each[0], layers.each[2]]

    def _gradient(self, random: np.random.Generator) -> FillGradient:
        lambdas = float(self.lambda1), float(self.lambda2), float(self.lambda3)
        # torch draws normal numbers about twice as fast as NumPy.
        source = torch.Generator().manual_seed(int(random.integers(2**63)))

        def fill(layers: Layers, gradient: Layers, features: Floats, targets: Targets) -> float:
            shape = 2, len(features), self.hidden
            noise = torch.randn(shape, generator=source, dtype=torch.float32).numpy()
            value = rda_gradient(layers, gradient, features, targets, lambdas, noise)
            # The authors divide the loss by its own value before the backward pass.
            gradient.flat *= 1 / max(abs(value), 1e-12)
            return value

        return fill
