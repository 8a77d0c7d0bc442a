import csv
import doctest
import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from client import fedrela
from tailflower import InputError, relabel_probabilities

# Outputs of the authors' program (guangzhengh/FedReLa) on generated inputs.
REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "fedrela.json").read_text())


def random_client(seed, labels=None):
    rng = np.random.default_rng(seed)
    classes = rng.integers(2, 9)
    if labels is None:
        labels = rng.choice(classes, rng.integers(1, 200), p=rng.dirichlet(np.ones(classes) / 2))
    else:
        labels = labels(classes)
    return rng.dirichlet(np.ones(classes), len(labels)), labels


@pytest.mark.parametrize("case", REFERENCE.values(), ids=REFERENCE)
def test_probabilities_match_the_authors(case):
    ours = relabel_probabilities(case["posteriors"], case["labels"], quantile=case["quantile"])
    np.testing.assert_allclose(ours, case["probabilities"], atol=1e-5, rtol=0)


@pytest.mark.parametrize("case", REFERENCE.values(), ids=REFERENCE)
def test_the_mean_number_of_moves_is_the_authors(case):
    labels, rng = np.array(case["labels"]), np.random.default_rng(0)
    chances = relabel_probabilities(case["posteriors"], labels, case["quantile"])
    moves = [(fedrela.draw_labels(chances, labels, rng) != labels).sum() for _ in range(4000)]
    assert np.mean(moves) == pytest.approx(case["expected_relabeled"], abs=0.08)


def test_a_sample_moves_to_its_likeliest_class_whichever_coin_came_up():
    chances = np.tile([0, 0.5, 0.4], (4000, 1))
    labels = fedrela.draw_labels(chances, np.zeros(4000, int), np.random.default_rng(0))
    assert np.bincount(labels, minlength=3) / 4000 == pytest.approx([0.3, 0.7, 0], abs=0.02)


@given(st.integers(0, 10_000))
def test_equal_counts_or_a_zero_quantile_move_nothing(seed):
    balanced = random_client(seed, labels=lambda classes: np.arange(classes).repeat(9))
    assert not relabel_probabilities(*balanced, quantile=0.2).any()
    assert not relabel_probabilities(*random_client(seed), quantile=0).any()


@given(st.integers(0, 10_000), st.floats(0, 1))
def test_labels_move_only_to_smaller_classes_and_at_most_the_quantile_to_each(seed, quantile):
    posteriors, labels = random_client(seed)
    chances = relabel_probabilities(posteriors, labels, quantile)
    counts = np.bincount(labels, minlength=posteriors.shape[1])
    assert not chances[counts[None] >= counts[labels, None]].any()
    assert (chances > 0).sum(0).max() <= len(labels) * quantile + 1e-6
    assert ((chances >= 0) & (chances <= 1)).all()


def test_any_models_output_will_do():
    posteriors, labels = random_client(3)
    tensor = torch.tensor(posteriors, requires_grad=True)
    expected = relabel_probabilities(posteriors.tolist(), labels.tolist())
    np.testing.assert_array_equal(relabel_probabilities(tensor, torch.tensor(labels)), expected)
    assert relabel_probabilities(np.empty((0, 3)), []).shape == (0, 3)
    assert doctest.testmod(fedrela) == (0, 2)


@pytest.mark.parametrize(
    ("posteriors", "labels", "quantile", "message"),
    [
        ([[0.5, 0.5], [2.0, -1.0]], [0, 1], 0.05, "row 1.*softmax"),
        ([[np.nan, 1]], [0], 0.05, "row 0"),
        ([[0.5, 0.5]], [2], 0.05, "2 is not a class"),
        ([[0.5, 0.5]], [0, 1], 0.05, "shape"),
        ([[0.5, 0.5]], ["cat"], 0.05, "labels"),
        ([[0.5, 0.5]], [0], 5, "quantile"),
    ],
)
def test_wrong_arguments_are_refused(posteriors, labels, quantile, message):
    with pytest.raises(InputError, match=message):
        relabel_probabilities(posteriors, labels, quantile)


def test_each_client_relabels_once_and_records_which_rows_moved(federation, strategy):
    run = federation(rounds=4, strategy=strategy, relabel={"round": 3, "quantile": 0.1})
    before = [client.original_labels.clone() for client in run.clients]
    run.run()
    assert [len(played.relabeled) for played in run.rounds] == [0, 0, 3, 0]
    for client, original in zip(run.clients, before, strict=True):
        assert torch.equal(client.original_labels, original)
        moved = client.labels != original
        with (client.folder / "relabeled-000003.csv").open() as file:
            record = [(int(row["original"]), int(row["new"])) for row in csv.DictReader(file)]
        assert record == list(
            zip(original[moved].tolist(), client.labels[moved].tolist(), strict=True)
        )
        assert record


def test_a_client_absent_at_the_designated_round_relabels_when_it_returns(federation):
    run = federation(rounds=5, relabel={"round": 3}).drop("site-2", rounds=[3]).run()
    assert run.client("site-2").relabeled_at == [4]
    assert run.client("site-1").relabeled_at == [3]


def test_a_period_relabels_again_from_the_original_labels(federation):
    run = federation(rounds=6, relabel={"round": 2, "period": 2}).drop("site-2", rounds=[4]).run()
    assert run.client("site-1").relabeled_at == [2, 4, 6]
    assert run.client("site-2").relabeled_at == [2, 5, 6]
    client = run.client("site-1")
    with (client.folder / "relabeled-000006.csv").open() as file:
        originals = [int(row["original"]) for row in csv.DictReader(file)]
    assert originals == client.original_labels[client.labels != client.original_labels].tolist()


def test_the_control_arm_cuts_the_rate_and_moves_nothing(federation, assert_same_bits):
    control = federation(relabel={"round": 1, "quantile": 0, "lr_scale": 0.5}, train={"lr": 0.04})
    assert_same_bits(control.run().model, federation(train={"lr": 0.02}).run().model)
    assert control.client("site-1").relabeled_at == []


def test_moved_labels_are_what_the_client_trains_on(federation, images, assert_same_bits):
    inputs, labels = images([0] * 60 + [1] * 9 + [2] * 2)
    common = {"rounds": 2, "test": images([0, 1, 2])}
    moved = federation(sites={"a": (inputs, labels)}, relabel={"round": 1, "lr_scale": 1}, **common)
    moved.run()
    assert (moved.client("a").labels.numpy() != labels).any()
    given_moved = federation(sites={"a": (inputs, moved.client("a").labels)}, **common)
    assert_same_bits(moved.model, given_moved.run().model)


def test_several_augmented_passes_give_other_posteriors_than_one(federation):
    runs = [
        federation(rounds=2, data={"augment": True}, relabel={"round": 2, "passes": passes}).run()
        for passes in (1, 3)
    ]
    assert not torch.equal(*(run.client("site-1").labels for run in runs))


def test_a_cautious_move_is_as_likely_as_the_model_finds_it():
    posteriors = np.array([[0.6, 0.2, 0.2], [0.0, 1.0, 0.0]])
    beliefs = fedrela.plausibility(posteriors, np.array([0, 0]))
    np.testing.assert_allclose(beliefs[:, 1:], [[0.25, 0.25], [1, 0]])


def test_only_methods_that_correct_for_the_prior_are_cautious_by_default(federation, strategy):
    def moved(composition):
        relabel = {"round": 2, "quantile": 0.2, "composition": composition}
        run = federation(rounds=2, strategy=strategy, relabel=relabel).run()
        return torch.cat([client.labels != client.original_labels for client in run.clients])

    published, cautious = moved("published"), moved("cautious")
    assert 0 < cautious.sum() < published.sum()
    corrects = strategy["name"] in ("auto", "fedetf")
    assert torch.equal(moved("auto"), cautious if corrects else published)
