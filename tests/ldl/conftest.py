from functools import cache

import numpy as np
import pytest
from scipy.io import loadmat
from scipy.special import softmax


@pytest.fixture(scope="session")
def ratings():
    """600 rows whose four labels follow from six features, with noise; all are equally common."""
    random = np.random.default_rng(0)
    features = random.normal(size=(600, 6))
    logits = features[:, :4] + 0.5 * features[:, 2:] + 0.3 * random.normal(size=(600, 4))
    return features, softmax(logits, axis=1)


@pytest.fixture(scope="session")
def real_data(shared_folder):
    @cache
    def read(name):
        arrays = loadmat(shared_folder / "data" / "ldl" / f"{name}.mat")
        return np.ascontiguousarray(arrays["features"], np.float32), arrays["labels"]

    return read
