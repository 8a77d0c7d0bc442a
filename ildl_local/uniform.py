"""The baseline that learns nothing."""

import numpy as np

from ildl_local.estimator import LabelDistributionEstimator
from tailflower_core.array_types import Floats


class Uniform(LabelDistributionEstimator):
    """Gives every label the same degree. On skewed training rows it is hard to beat."""

    name = "uniform"

    def _fit(self, features: Floats, degrees: Floats) -> None:
        """There is nothing to learn but the number of labels."""

    def _predict(self, features: Floats) -> Floats:
        return np.full((len(features), self.n_labels_), 1 / self.n_labels_)
