import numpy as np
import pytest
from scipy.special import softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from ildl_local import (
    PAPER_RULES,
    RDA,
    Auto,
    SamplingRule,
    Uniform,
    distribution_metrics,
    imbalanced_splits,
)
from ildl_local.auto import kernels
from ildl_local.auto.population import resolve_population
from tailflower_core.errors import InputError


@pytest.fixture(scope="module")
def uninformative():
    """Uneven labels, and features that say nothing of them."""
    random = np.random.default_rng(0)
    logits = random.normal([1.2, 0.6, 0, -1], 0.8, (300, 4))
    return random.normal(size=(300, 20)), softmax(logits, axis=1)


def test_it_corrects_for_rows_that_were_selected(ratings):
    # With sharp features there is little to correct, since they show each row's kind.
    features, degrees = ratings[0] + np.random.default_rng(1).normal(0, 1.5, (600, 6)), ratings[1]
    kept = SamplingRule(0.6, 1.5, 3, 0)(degrees[:400])
    train, test = (features[kept], degrees[kept]), (features[400:], degrees[400:])
    auto = Auto(random_state=0).fit(*train)
    assert "balanced" in auto.assumption_
    rivals = Auto(population="training", random_state=0), RDA(random_state=0), Uniform()
    assert auto.score(*test) > max(rival.fit(*train).score(*test) for rival in rivals)


def test_it_is_not_pulled_towards_uniform_on_a_fair_sample(uninformative):
    features, degrees = uninformative
    auto = Auto(random_state=0).fit(features[:150], degrees[:150])
    assert "like the training rows" in auto.assumption_
    constant = np.tile(degrees[:150].mean(0), (150, 1))
    assert -auto.score(features[150:], degrees[150:]) == pytest.approx(
        distribution_metrics(degrees[150:], constant)["kl"], rel=0.03
    )


@pytest.mark.parametrize(
    ("population", "mean"), [("balanced", [0.25] * 4), ([1, 1, 2, 6], [0.1, 0.1, 0.2, 0.6])]
)
def test_predictions_average_to_the_stated_population(uninformative, population, mean):
    features, degrees = uninformative
    auto = Auto(population=population, random_state=0).fit(features[:150], degrees[:150])
    np.testing.assert_allclose(auto.predict(features[150:]).mean(0), mean, atol=0.02)


@pytest.mark.parametrize("shares", [[1, 1], [1, 1, 1, 0], [1, 1, 1, -1]])
def test_a_population_needs_a_share_for_each_label(uninformative, shares):
    with pytest.raises(InputError, match="each of the 4 labels"):
        Auto(population=shares).fit(*uninformative)


def test_few_landmarks_still_learn(ratings):
    features, degrees = ratings
    auto = Auto(landmarks=60, random_state=0).fit(features[:400], degrees[:400])
    assert len(auto.landmarks_) == 60
    assert -auto.score(features[400:], degrees[400:]) < 0.05


def test_kernel_ridge_and_its_left_out_predictions_are_scikit_learns(ratings, monkeypatch):
    monkeypatch.setattr(kernels, "_PENALTIES", np.array([0.3]))
    features, targets = ratings[0][:30], ratings[1][:30] - 0.25
    kernel = next(kernels.kernels(features, features, 2.0))
    coefficients, left_out = kernels.fit_ridge(kernel, targets)
    theirs = KernelRidge(alpha=0.3, kernel="precomputed")
    np.testing.assert_allclose(coefficients, theirs.fit(kernel, targets).dual_coef_)
    np.testing.assert_allclose(
        left_out, cross_val_predict(theirs, kernel, targets, cv=LeaveOneOut())
    )


@pytest.mark.parametrize("name", ["Movie", "emotion6", "SCUT_FBP"])
def test_fair_samples_of_real_data_are_seldom_taken_for_selected(real_data, name):
    degrees, random = real_data(name)[1], np.random.default_rng(0)
    shifts = []
    for rows in [120, 300, 1000] * 20:
        sample = random.choice(degrees, rows, replace=False)
        shifts.append(np.abs(resolve_population("auto", sample).mean - sample.mean(0)).max())
    assert np.mean(np.array(shifts) > 0.02) <= 0.05


@pytest.mark.parametrize(
    ("name", "rule", "most_kl"),
    [("Movie", "movie", 0.185), ("emotion6", "emotion6", 0.7), ("SCUT_FBP", "scut-fbp", 0.692)],
)
def test_it_beats_the_uniform_distribution_by_the_papers_protocol(real_data, name, rule, most_kl):
    features, degrees = real_data(name)
    splits = imbalanced_splits(degrees, PAPER_RULES[rule])

    def means(estimator):
        scores = [
            distribution_metrics(
                degrees[test],
                estimator.fit(features[train], degrees[train]).predict(features[test]),
            )
            for train, test in splits
        ]
        return np.mean([[score["chebyshev"], score["kl"]] for score in scores], axis=0)

    auto = means(Auto(random_state=0))
    assert (auto < means(Uniform())).all()
    assert auto[1] <= most_kl
