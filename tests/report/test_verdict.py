import json
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from tailflower.report import axes, write_report
from tailflower.report.class_scores import ClassScores, wilson
from tailflower.report.findings import class_findings, distribution_findings, verdict
from tailflower.report.label_figures import by_label
from tailflower.report.markup import joined
from tailflower.report.plots import Line, line_chart
from tailflower.report.wording import percent, size


def scored(confusion):
    matrix = np.array(confusion)
    recall = [row[n] / row.sum() if row.sum() else None for n, row in enumerate(matrix)]
    scores = {
        "accuracy": matrix.trace() / matrix.sum(),
        "balanced_accuracy": np.mean([value for value in recall if value is not None]),
        "recall": recall,
        "confusion": matrix.tolist(),
    }
    return ClassScores([f"c{n}" for n in range(len(matrix))], scores, None, None)


def words(markup):
    return re.sub("<[^>]*>", "", joined(markup))


def test_a_model_that_always_names_the_large_class_is_not_praised():
    scores = scored([[950, 0, 0], [45, 0, 0], [5, 0, 0]])
    text = words(verdict(class_findings(scores, "The model", "the test set")))
    assert text.startswith("The model is not clearly better than guessing: it is right on 95.0%")
    assert "2 classes are never recognised: c1 and c2." in text
    assert "1 class is tested on fewer than 30 samples" in text


def test_a_class_without_test_samples_is_named():
    scores = scored([[90, 10, 0], [20, 80, 0], [0, 0, 0]])
    text = words(verdict(class_findings(scores, "The model", "the test set")))
    assert "no figure here covers c2." in text
    assert "balanced accuracy of 50.0%" in text


def test_a_distribution_model_that_loses_to_a_constant_is_told_so():
    model, constant = {"intersection": 0.8, "kl": 0.2}, {"intersection": 0.81, "kl": 0.1}
    text = words(verdict(distribution_findings(model, constant, "The model", "the test set")))
    assert "no clear gain over ignoring the features" in text
    assert "better on 0 of 2 measures" in text


def test_a_neglected_label_shows_its_share_of_its_true_degree():
    scores = {"true_degree": [0.9, 0.1], "predicted_degree": [0.98, 0.02]}
    shown = by_label(["joy", "awe"], scores | {"degree_error": [0.08, 0.08]}, [900, 10])
    assert "awe: 20% of its true degree" in words(shown)


@given(st.integers(1, 500).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_a_classs_interval_is_scipys_wilson_interval(drawn):
    hits, count = drawn
    expected = binomtest(hits, count).proportion_ci(method="wilson")
    assert wilson(hits / count, count) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize(("classes", "each"), [(3, 8), (10, 500), (40, 1), (40, 4)])
def test_the_margin_covers_the_true_mean_recall(classes, each):
    rng = np.random.default_rng(0)
    true, covered = rng.uniform(0.3, 0.9, classes), []
    for hits in rng.binomial(each, true, (400, classes)):
        scores = scored(np.diag(hits) + np.roll(np.diag(each - hits), 1, axis=1))
        error = abs(scores.numbers["balanced_accuracy"] - true.mean())
        covered.append(error <= scores.margin(range(classes)))
    assert 0.93 <= np.mean(covered) < 1


def test_a_long_curve_keeps_a_spike_of_one_round():
    values = dict.fromkeys(range(1, 100_001), 0.5) | {31_337: 1.0}
    line = Line("loss", "plain", values)
    chart = joined(line_chart("", axes.counting("", 100_000), axes.shares(""), [line]))
    assert "L31.34 0.0L" in chart
    assert len(chart) < 10_000


def test_rounding_never_turns_some_into_none_or_all():
    assert [percent(p) for p in (0, 1e-5, 0.99999, 1)] == ["0.0%", "0.1%", "99.9%", "100.0%"]
    assert [size(n) for n in (999, 999_600, 1_234_567)] == ["999 bytes", "1 MB", "1.23 MB"]


def test_odd_scores_from_a_site_do_not_break_the_report(tmp_path, digits_run, page):
    run = shutil.copytree(digits_run, tmp_path / "run")
    odd = {"accuracy": -1e29, "recall": 3, "confusion": 5e-324, "tail": 7}
    summary = json.loads((run / "summary.json").read_bytes())
    summary |= {"scored_on": "sites", "test": odd, "sites": {"each": {"site-1": {"global": odd}}}}
    (run / "summary.json").write_text(json.dumps(summary))
    assert "Every site" in page(write_report(run).parent).text
