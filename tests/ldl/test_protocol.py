import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ildl_local import SamplingRule, head_labels, imbalance_factor, imbalanced_splits, skew_rows
from tailflower.ldl.options import rule_named
from tailflower.ldl.reading import Columns
from tailflower.ldl.splitting import Protocol, prepare
from tailflower_core.errors import InputError


@pytest.mark.parametrize("name", ["Movie", "emotion6", "SCUT_FBP"])
def test_benchmark_splits_are_the_authors(shared_folder, real_data, name):
    theirs = json.loads((shared_folder / "reference-values" / "ldl-splits.json").read_text())
    path = shared_folder / "data" / "ldl" / f"{name}.mat"
    data, _ = prepare(path, name, Columns(), Protocol())
    degrees = real_data(name)[1]
    np.testing.assert_equal(imbalanced_splits(degrees, rule_named(name)), data.splits)
    for (train, test), expected in zip(data.splits, theirs[name], strict=True):
        assert test.tolist() == expected["test"]
        strongest = np.delete(degrees, test, axis=0).max(0)
        tied = np.isclose(degrees, strongest, rtol=0, atol=1e-5).any(1)
        assert tied[np.setxor1d(train, expected["train"])].all()
        np.testing.assert_allclose(degrees[train].max(0), strongest, atol=1e-5)


def test_the_rule_is_strict_and_keeps_each_labels_strongest_row():
    degrees = np.array([[0.9, 0.1], [0.8, 0.2], [0.75, 0.25], [0.4, 0.6], [0.1, 0.9]])
    assert SamplingRule(0.5, 1.5, 1, 0)(degrees).tolist() == [0, 1, 4]


def test_a_rule_for_other_data_is_refused():
    with pytest.raises(InputError, match="from 0 to 1"):
        SamplingRule(1, 1, 0, 4)(np.eye(2))


def test_test_folds_are_left_whole(ratings):
    splits = imbalanced_splits(ratings[1], SamplingRule(1, 2, 1, 0))
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(600))
    assert not any(np.isin(train, test).any() for train, test in splits)


def test_head_labels_are_above_ten_times_the_smallest_that_occurs():
    assert head_labels([30.1, 30, 3, 0]).tolist() == [True, False, False, False]


@settings(
    max_examples=25,
)
@given(labels=st.integers(2, 8), factor=st.floats(1.2, 30), seed=st.integers(0, 99))
def test_any_data_is_skewed_up_or_down_to_the_factor(labels, factor, seed):
    degrees = np.random.default_rng(seed).dirichlet(np.geomspace(0.6, 0.15, labels), 1500)
    kept = skew_rows(degrees, factor, seed)
    assert imbalance_factor(degrees[kept]) == pytest.approx(factor, rel=0.105)
    assert (np.diff(kept) > 0).all()
    assert np.isin(degrees.argmax(0), kept).all()
    np.testing.assert_array_equal(skew_rows(degrees, factor, seed), kept)


def test_one_hot_rows_are_skewed_without_losing_a_label():
    degrees = np.eye(5)[np.arange(1000) % 4]
    totals = degrees[skew_rows(degrees, 50)].sum(0)
    assert totals[:4].max() / totals[:4].min() == pytest.approx(50, rel=0.105)


def test_a_factor_out_of_reach_is_refused_with_the_nearest():
    degrees = np.random.default_rng(0).dirichlet([50] * 3, 200)
    with pytest.raises(InputError, match=r"the nearest found is 1\.\d"):
        skew_rows(degrees, 10)
