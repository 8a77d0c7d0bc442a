"""RDA in a federation, in both modes."""

import csv
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import entropy

import tailflower
from tailflower.serving.predictions import write_predictions
from tailflower_core.config.loading import load_config
from tailflower_core.data.federation import federate
from tailflower_core.files import read_lines

EXAMPLES = Path(__file__).parents[2] / "examples"
RATINGS, LABELS = EXAMPLES / "ratings.csv", ["one", "two", "three", "four", "five"]


def degrees(path):
    with path.open() as file:
        values = np.array([[float(row[label]) for label in LABELS] for row in csv.DictReader(file)])
    return values / values.sum(1, keepdims=True)


def kl_of_predictions(model, out):
    write_predictions(model, RATINGS, out)
    return entropy(degrees(RATINGS), degrees(out), axis=1).mean()


@pytest.fixture(scope="module")
def constant_kl():
    true = degrees(RATINGS)
    return entropy(true, np.tile(true.mean(0), (len(true), 1)), axis=1).mean()


def simulate(mode, out, runtime, **changes):
    changes = {"partition.clients": 2, "workers": 1, "threads": 1} | changes
    return tailflower.simulate(
        EXAMPLES / f"ratings-{mode}.yaml", out, changes=changes, runtime=runtime
    )


def sent_by(run, site):
    lines = list(read_lines(run / "clients" / site / "sent.jsonl"))
    assert all(not isinstance(v, list) for line in lines for v in line["values"].values())
    return lines


def test_separate_processes_train_one_model_as_the_local_runtime_does(tmp_path, constant_kl):
    real, local = (simulate("federated", tmp_path / name, name) for name in ("processes", "local"))
    assert real.test == local.test
    assert kl_of_predictions(tailflower.load(real.folder), tmp_path / "out.csv") < constant_kl / 3
    assert sum(bool(line["arrays"]) for line in sent_by(real.folder, "site-1")) == 40


def test_separate_processes_each_keep_a_model_and_send_no_weights(tmp_path, constant_kl):
    result = simulate("local", tmp_path / "run", "processes", **{"partition.alpha": 100})
    assert not list(result.folder.glob("checkpoints/*")) + list(result.folder.glob("*.safetensors"))
    for site in ("site-1", "site-2"):
        assert not any(line["arrays"] for line in sent_by(result.folder, site))
        model = tailflower.load(result.folder / "clients" / site)
        assert kl_of_predictions(model, tmp_path / f"{site}.csv") < constant_kl
    each = [scores["personal"]["kl"] for scores in result.summary["sites"]["each"].values()]
    assert result.test["kl"] == pytest.approx(np.mean(each))
    assert result.summary["scored_on"] == "sites"


def test_partitions_and_imbalance_go_by_the_degrees():
    changes = ["partition.alpha=0.01", "data.imbalance.factor=30"]
    data = federate(load_config(EXAMPLES / "ratings-federated.yaml", changes))
    totals = data.train.targets.sum(0)
    assert float(totals.max() / totals.min()) == pytest.approx(30, rel=0.1)
    counts = np.array([data.class_counts(site) for site in data.shards])
    assert counts.max(0).sum() > 0.9 * counts.sum()


@pytest.mark.parametrize("mode", ["federated", "local"])
@pytest.mark.parametrize("loss", ["kl", "ofr-fl", "ofr-cb", "ofr-db"])
def test_tiny_sites_and_exact_zeros_give_finite_scores(federation, mode, loss):
    rng = np.random.default_rng(0)

    def rows(size):
        return rng.normal(size=(size, 3)), np.eye(3)[rng.integers(2, size=size)]

    run = federation(
        task="label-distribution",
        strategy={"name": "rda", "mode": mode, "loss": loss, "epochs": 3},
        model={"name": "linear"},
        sites={f"{size} rows": rows(size) for size in (0, 1, 3, 33)},
        test=rows(10),
    ).run()
    assert np.isfinite(run.result.test["kl"])
    assert not any(played.left_out for played in run.rounds)


def test_a_federated_run_resumes_bit_for_bit(tmp_path, stored_models):
    whole = simulate("federated", tmp_path / "whole", "local", **{"train.rounds": 4})
    simulate("federated", tmp_path / "parts", "local", **{"train.rounds": 2})
    tailflower.simulate(out=tmp_path / "parts", resume=True, changes={"train.rounds": 4})
    assert stored_models(tmp_path / "parts") == stored_models(whole.folder)


def test_each_sites_change_is_divided_by_its_steps_before_the_mean(federation):
    rng = np.random.default_rng(0)

    def rows(size):
        return rng.normal(size=(size, 3)), rng.dirichlet([1, 1], size)

    sites = {"one step": rows(10), "three steps": rows(30)}
    settings = {"task": "label-distribution", "strategy": "rda", "train": {"batch_size": 10}}
    run = federation(**settings, sites=sites, test=rows(5))
    before, played = run.model, run.step()
    for name, start in before.items():
        small, large = (played.updates[site][name] - start for site in sites)
        # The sites weigh 1/4 and 3/4, so the usual number of steps is 1/4 + 9/4.
        expected = start + 2.5 * (0.25 * small / 1 + 0.75 * large / 3)
        np.testing.assert_allclose(played.model[name], expected, atol=1e-6)
