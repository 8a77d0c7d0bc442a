"""One suite that every estimator passes."""

import doctest
import importlib
import pickle

import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import ildl_local
from ildl_local import ESTIMATORS, RDA, load_estimator, make_estimator, save_estimator
from tailflower_core.errors import InputError, RunError

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
QUICK = {"epochs": 40, "lr": 0.01, "hidden": 16, "max_iter": 20, "steps": 100}


@pytest.fixture(params=ESTIMATORS)
def estimator(request):
    known = make_estimator(request.param).get_params()
    settings = {key: value for key, value in QUICK.items() if key in known}
    return make_estimator(request.param, random_state=0, **settings)


@pytest.fixture
def small(ratings):
    return ratings[0][:40].copy(), ratings[1][:40].copy()


def assert_distributions(predicted, shape):
    assert predicted.shape == shape
    assert (predicted >= 0).all()
    np.testing.assert_allclose(predicted.sum(1), 1)


def test_it_learns_what_the_features_tell(estimator, ratings):
    features, degrees = ratings
    predicted = estimator.fit(features[:200], degrees[:200]).predict(features[200:])
    assert_distributions(predicted, (400, 4))
    if estimator.name == "uniform":
        assert (predicted == 0.25).all()
    else:
        assert (predicted.argmax(1) == degrees[200:].argmax(1)).mean() > 2 * 0.25


def test_absent_label_exact_zeros_and_constant_feature_give_finite_results(estimator, small):
    features, degrees = small
    features[:, 1], degrees[:, 2] = 7, 0
    degrees[degrees < 0.05] = 0
    degrees[:10] = [1, 0, 0, 0]
    assert_distributions(estimator.fit(features, degrees).predict(features + 1), (40, 4))
    assert np.isfinite(estimator.score(features, degrees))


@pytest.mark.parametrize("rows", [2, 3, 9])
def test_identical_rows_of_one_label_give_finite_results(estimator, rows):
    estimator.fit(np.ones((rows, 3)), [[1, 0]] * rows)
    assert_distributions(estimator.predict([[1, 1, 1], [-1e300, 0, 1e300]]), (2, 2))


def test_a_seed_fixes_the_result_and_fitting_changes_no_input(estimator, small):
    features, degrees = small
    features.flags.writeable = degrees.flags.writeable = False
    first = estimator.fit(features, degrees).predict(features)
    np.testing.assert_array_equal(clone(estimator).fit(features, degrees).predict(features), first)
    np.testing.assert_allclose(estimator.predict(features[3:4]), first[3:4], atol=1e-6)


def test_counts_sparse_features_and_other_units_give_the_same_model(estimator, small):
    features, degrees = small
    expected = clone(estimator).fit(features, degrees).predict(features)
    rescaled = csr_array(features * 1024)
    np.testing.assert_allclose(estimator.fit(rescaled, degrees * 64).predict(rescaled), expected)


def test_it_survives_saving_and_pickling(estimator, small, tmp_path):
    expected = estimator.fit(*small).predict(small[0])
    save_estimator(estimator, tmp_path / "model.safetensors", {"labels": list("abcd")})
    loaded = load_estimator(tmp_path / "model.safetensors")
    np.testing.assert_array_equal(loaded.predict(small[0]), expected)
    assert loaded.get_params() == estimator.get_params()
    assert loaded.facts_ == {"labels": list("abcd")}
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(estimator)).predict(small[0]), expected)


def test_it_works_in_a_pipeline_under_grid_search(estimator, small):
    grid = {"standardscaler__with_mean": [True, False]}
    search = GridSearchCV(make_pipeline(StandardScaler(), estimator), grid, cv=2).fit(*small)
    assert -30 < search.best_score_ < 0
    assert_distributions(search.predict(small[0]), (40, 4))


def test_it_keeps_scikit_learns_conventions(estimator, small):
    for check in ("no_attributes_set_in_init", "parameters_default_constructible", "set_params"):
        getattr(estimator_checks, f"check_{check}")(estimator.name, estimator)
    with pytest.raises(NotFittedError):
        estimator.predict(small[0])
    with pytest.raises(InputError, match="expecting 6 features"):
        estimator.fit(*small).predict(small[0][:, :5])


@pytest.mark.parametrize("row", [[0, 0, 0, 0], [-0.1, 0.5, 0.3, 0.3], [np.nan, 1, 0, 0]])
def test_a_row_that_is_no_distribution_is_refused_by_its_index(estimator, small, row):
    small[1][17] = row
    with pytest.raises(InputError, match=r"y\[17\]"):
        estimator.fit(*small)


def test_grid_search_prefers_the_better_setting(ratings):
    search = GridSearchCV(RDA(random_state=0, loss="kl"), {"epochs": np.array([1, 30])}, cv=2)
    assert search.fit(*ratings).best_params_ == {"epochs": 30}


def test_sa_bfgs_is_unpenalised_logistic_regression_on_weighted_labels(small):
    features, degrees = small
    scaled = (features - features.min(0)) / np.ptp(features, axis=0)
    theirs = LogisticRegression(C=1e12, fit_intercept=False, tol=1e-10, max_iter=1000)
    theirs.fit(scaled.repeat(4, axis=0), np.tile(range(4), 40), sample_weight=degrees.ravel())
    ours = make_estimator("sa-bfgs").fit(features, degrees)
    np.testing.assert_allclose(ours.predict(features), theirs.predict_proba(scaled), atol=1e-3)


def test_rda_keeps_its_best_epoch(small):
    long = RDA(epochs=60, lr=0.03, random_state=0).fit(*small)
    assert long.best_epoch_ < 60
    short = RDA(epochs=long.best_epoch_, lr=0.03, random_state=0).fit(*small)
    np.testing.assert_array_equal(short.predict(small[0]), long.predict(small[0]))


def test_divergence_is_an_error_rather_than_a_model(small):
    with pytest.raises(RunError, match="diverged"):
        RDA(lr=1e30, epochs=5, validation_rows=0, random_state=0).fit(*small)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("rad", {}, 'Did you mean "rda"'),
        ("rda", {"epoch": 3}, 'Did you mean "epochs"'),
        ("rda", {"epochs": 0}, "epochs should be greater than 0"),
        ("rda", {"epochs": "3"}, "epochs should be a valid integer"),
        ("rda", {"epochs": 3.0}, "epochs should be a valid integer"),
        ("rda", {"lambda1": float("nan")}, "lambda1 should be a finite number"),
        ("rda", {"random_state": -1}, "random_state"),
        ("auto", {"population": "even"}, "'training' or 'balanced'"),
    ],
)
def test_wrong_names_and_settings_are_explained(name, settings, message):
    with pytest.raises(InputError, match=message):
        make_estimator(name, **settings)


def test_every_exported_name_exists():
    assert all(getattr(ildl_local, name) for name in ildl_local.__all__)


@pytest.mark.parametrize(
    "module",
    ["ildl_local.catalogue", "ildl_local.metrics", "ildl_local.rda", "tailflower_core.data.skew"],
)
def test_examples_in_docstrings_run(module):
    failed, tried = doctest.testmod(importlib.import_module(module))
    assert tried
    assert not failed
