"""What format version 1 stored opens whole. The files in v1/ are never made again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file

import tailflower
from tailflower_core.config.loading import load_config
from tailflower_core.data.federation import federate

STORED = Path(__file__).with_name("v1")


@pytest.fixture
def run(tmp_path):
    return Path(shutil.copytree(STORED / "run", tmp_path / "run"))


def test_its_models_score_as_they_did(run, tmp_path):
    summary, data = tailflower.Result(run).summary, federate(load_config(run / "config.yaml"))
    for site, samples, scores in (
        (None, data.test, summary["test"]),
        ("site-1", data.site("site-1").held_out, summary["sites"]["each"]["site-1"]["personal"]),
    ):
        np.savez(tmp_path / "test.npz", x=samples.fetch()[:, 0], y=samples.targets)
        found = tailflower.load(run, site).evaluate(tmp_path / "test.npz")
        assert found["accuracy"] == scores["accuracy"]


def test_a_run_goes_on_with_its_sites_state(run, tmp_path):
    longer = {"train.rounds": 3}
    scratch = tailflower.simulate(run / "config.yaml", tmp_path / "scratch", changes=longer)
    resumed = tailflower.simulate(out=run, resume=True, changes=longer)
    assert resumed.metrics[:2] == tailflower.Result(STORED / "run").metrics
    for file in ("model.safetensors", "clients/site-2/personal.safetensors"):
        ours, expected = load_file(run / file), load_file(scratch.folder / file)
        assert ours.keys() == expected.keys()
        for name in ours:
            np.testing.assert_allclose(ours[name].float(), expected[name].float(), atol=1e-4)


def test_its_report_can_be_written(run):
    accuracy = tailflower.Result(run).test["accuracy"]
    assert f"{accuracy:.1%}" in tailflower.write_report(run).read_text(encoding="utf-8")


def test_an_estimator_scores_as_it_did():
    model = tailflower.load(STORED / "estimator.safetensors")
    ratings = STORED.parents[2] / "examples" / "ratings.csv"
    assert model.evaluate(ratings)["kl"] == pytest.approx(0.465189, abs=1e-5)
