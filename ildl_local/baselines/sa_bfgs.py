"""SA-BFGS: Geng, "Label Distribution Learning" (TKDE 2016)."""

import numpy as np
from pydantic import PositiveInt

from ildl_local.baselines.maximum_entropy import MaximumEntropyModel, descend
from tailflower_core.array_types import Floats


class SABFGS(MaximumEntropyModel):
    """Minimises KL divergence with no penalty, so it overfits when features are as many as rows."""

    name = "sa-bfgs"

    def __init__(self, *, max_iter: PositiveInt = 500) -> None:
        self.max_iter = max_iter

    def _fit(self, features: Floats, degrees: Floats) -> None:
        start = np.zeros((features.shape[1], self.n_labels_))
        self.coef_ = descend(start, features, degrees, steps=self.max_iter, tolerance=1e-7)
