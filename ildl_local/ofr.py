"""The objective-function-reshaping baselines of Zhao et al. (AAAI 2023)."""

import numpy as np
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from ildl_local.estimator import Seed
from ildl_local.gradients import perceptron_gradient
from ildl_local.neural import FillGradient, NeuralEstimator


class ReshapedLossNetwork(NeuralEstimator):
    """A three-layer ReLU network, trained as RDA is but on a reshaped loss alone."""

    def __init__(
        self,
        *,
        hidden: PositiveInt = 100,
        epochs: PositiveInt = 300,
        batch_size: PositiveInt = 50,
        lr: PositiveFloat = 1e-3,
        weight_decay: NonNegativeFloat = 1e-4,
        validation_rows: NonNegativeInt = 20,
        random_state: Seed = None,
    ) -> None:
        self.hidden = hidden
        self.epochs = epochs
        self.batch_size = batch_size
        self.lr = lr
        self.weight_decay = weight_decay
        self.validation_rows = validation_rows
        self.random_state = random_state

    def _shapes(self) -> list[tuple[int, int]]:
        hidden = self.hidden
        return [(len(self.columns_), hidden), (hidden, hidden), (hidden, self.n_labels_)]

    def _gradient(self, random: np.random.Generator) -> FillGradient:
        return perceptron_gradient


class OFRFL(ReshapedLossNetwork):
    """Focal loss: degrees that are predicted too low weigh more."""

    name = loss = "ofr-fl"


class OFRCB(ReshapedLossNetwork):
    """Class-balanced focal loss: labels weigh by the inverse of their effective total."""

    name = loss = "ofr-cb"


class OFRDB(ReshapedLossNetwork):
    """Distribution-balanced focal loss: each row's rarer labels weigh more."""

    name = loss = "ofr-db"
