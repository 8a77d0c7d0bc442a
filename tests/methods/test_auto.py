import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import tailflower
from strategies.auto import draw_evenly
from strategies.base.averaging import ServerMomentum
from strategies.base.class_means import balanced_head, class_sums, discriminant, pool
from tailflower_core.randomness import torch_generator

POOLED = {"name": "auto", "pooled_statistics": True}


def test_it_is_the_default(tmp_path):
    config = {"data": {"source": "digits"}, "train": {"rounds": 1}, "workers": 1}
    assert (
        "name: auto" in (tailflower.simulate(config, tmp_path).folder / "config.yaml").read_text()
    )


def test_it_finds_the_rare_classes_that_fedavg_misses(federation):
    skewed = {"data": {"imbalance": {"factor": 30}}, "partition": {"alpha": 0.2}, "clients": 8}
    ours, theirs = (
        federation(rounds=20, strategy=name, **skewed).run().result.test
        for name in ("auto", "fedavg")
    )
    assert ours["balanced_accuracy"] > theirs["balanced_accuracy"] + 0.15
    assert ours["tail"] > theirs["tail"] + 0.25


@pytest.mark.parametrize(
    ("clients", "train"),
    [(5, {"epochs": 5, "rounds": 8}), (10, {"fraction": 0.1, "rounds": 30})],
    ids=["long rounds", "one client a round"],
)
def test_its_momentum_gives_way_where_it_would_ruin_the_model(federation, clients, train):
    balanced = {"data": {"imbalance": None}, "partition": {"alpha": None}, "clients": clients}
    run = federation(strategy="auto", train={"lr": 0.1, "batch_size": 8, **train}, **balanced)
    assert run.run().result.test["accuracy"] > 0.95


def test_a_personal_model_has_the_sites_own_prior(federation):
    run = federation(strategy="auto").run()
    site = run.client("site-1")
    shared = load_file(run.folder / "model.safetensors")["head.bias"].exp()
    own = load_file(site.folder / "personal.safetensors")["head.bias"].exp()
    counts = site.original_labels.bincount(minlength=10).clamp(min=1)
    torch.testing.assert_close(own / shared, counts.float())


def test_nesterov_momentum_is_torchs():
    weights, ours = torch.zeros(5, requires_grad=True), ServerMomentum(0.9, nesterov=True)
    theirs, current = torch.optim.SGD([weights], 1, 0.9, nesterov=True), torch.zeros(5)
    for change in torch.randn(4, 5, generator=torch_generator(0)):
        weights.grad = -change
        theirs.step()
        current = ours.apply({"shared.": current}, {"shared.": current + change})["shared."]
        torch.testing.assert_close(current, weights.detach())


def test_the_stored_model_is_a_fading_mean_of_the_rounds(federation):
    run = federation(strategy={"name": "fedavg", "averaging": 0.15}).run()
    first, second, third = (played.model["head.weight"] for played in run.rounds)
    expected = 0.85 * third + 0.15 * (8 / 9 * second + 1 / 9 * first)
    torch.testing.assert_close(load_file(run.folder / "model.safetensors")["head.weight"], expected)
    assert torch.equal(third, federation().run().model["head.weight"])


@given(st.lists(st.floats(0.01, 20), min_size=1, max_size=200), st.integers(0, 1000))
def test_an_epoch_keeps_its_length_and_shows_each_sample_as_often_as_due(weights, seed):
    due = torch.tensor(weights) * len(weights) / sum(weights)
    shown = draw_evenly(due, torch_generator(seed)).bincount(minlength=len(due))
    assert shown.sum() == len(due)
    assert (shown - due).abs().max() < 1.001


def test_many_sites_means_give_the_discriminant_of_the_pooled_rows():
    rng = np.random.default_rng(0)
    labels, spread = rng.choice(3, 30_000, p=[0.8, 0.15, 0.05]), rng.normal(size=(4, 4))
    rows = rng.normal(size=(3, 4))[labels] + rng.normal(size=(len(labels), 4)) @ spread
    parts = zip(torch.tensor(rows).chunk(2000), torch.tensor(labels).chunk(2000), strict=True)
    weight, bias = discriminant(*pool((class_sums(*part, 3) for part in parts), 3, 4))
    # Half of a covariance that is shrunk by one half is ours, with its added sphere.
    theirs = LinearDiscriminantAnalysis("lsqr", 0.5, priors=[1 / 3] * 3).fit(rows, labels)
    np.testing.assert_allclose(2 * weight, theirs.coef_, atol=0.03)
    np.testing.assert_allclose(2 * bias, theirs.intercept_ - np.log(1 / 3), atol=0.03)


def test_classes_that_never_meet_at_a_site_are_told_apart_and_a_missing_one_does_no_harm():
    features, labels = torch.eye(4)[:3].repeat(5, 1), torch.arange(3).repeat(5)
    sites = [class_sums(features[labels == c], labels[labels == c], 4) for c in range(3)]
    head = balanced_head({"weight": torch.zeros(4, 4), "bias": torch.zeros(4)}, sites)
    assert torch.equal((features @ head["weight"].T + head["bias"]).argmax(1), labels)


def test_pooling_sends_counts_and_sums_of_the_original_labels_once(federation):
    run = federation(strategy=POOLED, relabel={"round": 2, "composition": "published"}).run()
    answers = [m for m in run.messages if m.is_reply and m.type == "query.survey"]
    assert sorted((m.round, m.site) for m in answers) == [(3, c.name) for c in run.clients]
    for answer in answers:
        client, (values,) = run.client(answer.site), answer.contents["values"].values()
        assert not torch.equal(client.labels, client.original_labels)
        counts = torch.tensor(values).view(10, 1 + 128)[:, 0]
        assert counts.tolist() == client.original_labels.bincount(minlength=10).tolist()


def test_pooling_changes_the_head_alone_and_rescues_a_short_run(federation):
    own, pooled = (federation(rounds=1, strategy=s).run() for s in ("auto", POOLED))
    before, after = (load_file(run.folder / "model.safetensors") for run in (own, pooled))
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed == {"head.weight", "head.bias"}
    assert pooled.result.test["accuracy"] > own.result.test["accuracy"] + 0.2


def test_a_pooled_run_can_be_resumed_and_lengthened(federation, tmp_path, stored_models):
    for rounds in (2, 2, 3):
        with federation(rounds=rounds, strategy=POOLED, out=tmp_path, resume=True) as run:
            expected = federation(rounds=rounds, strategy=POOLED).run()
            assert stored_models(run.run().folder) == stored_models(expected.folder)
            assert run.result.test == expected.result.test


def test_a_site_that_misses_the_pooling_is_named(federation):
    run = federation(strategy=POOLED).drop("site-2", rounds=[3]).run()
    assert "Round 3: the survey went without site-2." in run.notes
