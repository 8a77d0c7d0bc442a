"""A comparison's runs are those that `simulate` would make, however they come about."""

import json
import shutil
import signal
import subprocess
import sys
import time

import pytest
import yaml
from filelock import FileLock

import tailflower
from tailflower.simulation.local import LocalFederation
from tailflower_core.tensor_files import load_tensors

RELABEL = ["relabel=null,{round: 3, quantile: 0.2}"]


def shared_rounds(comparison, seed=0):
    return [arm.outcomes[seed].shared_rounds for arm in comparison.arms]


@pytest.fixture
def assert_as_from_scratch(stored_models, tmp_path_factory):
    def check(run):
        out, changes = tmp_path_factory.mktemp("scratch"), {"start_from": None}
        scratch = tailflower.simulate(run / "config.yaml", out, changes=changes, quiet=True)
        assert stored_models(run) == stored_models(out)
        assert tailflower.Result(run).test == scratch.test
        return scratch

    return check


def test_arms_of_a_seed_have_one_partition_and_the_same_first_weights(
    compare, tmp_path, assert_same_bits
):
    vary = {"train.lr": [0.1, 0.2], "strategy": ["fedavg", "fedloge"]}
    arms = compare(tmp_path, vary=vary, seeds=[0, 1], changes={"train.rounds": 1}).arms

    def first_weights(arm, seed):
        path = arm.folders[seed] / "checkpoints/round-000000.safetensors"
        weights = load_tensors(path, "checkpoint")[0]
        return {name: value for name, value in weights.items() if name.startswith("backbone")}

    def counts(arm, seed):
        return tailflower.Result(arm.folders[seed]).simulation["class_counts"]

    for arm in arms[1:]:
        assert_same_bits(first_weights(arm, 1), first_weights(arms[0], 1))
        assert counts(arm, 1) == counts(arms[0], 1) != counts(arm, 0)
    zero, one = first_weights(arms[0], 0), first_weights(arms[0], 1)
    assert any(not zero[name].equal(one[name]) for name in zero)


def test_sharing_rounds_changes_no_bit_in_any_strategy(
    strategy, compare, tmp_path, assert_as_from_scratch
):
    comparison = compare(tmp_path, vary=RELABEL, changes={"strategy": strategy})
    assert shared_rounds(comparison) == [2, 0]
    assert_as_from_scratch(comparison.arms[0].folders[0])


def test_arms_share_all_rounds_before_they_part_and_count_them_as_their_own(
    compare, tmp_path, assert_as_from_scratch
):
    vary = ["relabel=null,{round: 5},{round: 3},{round: 3, quantile: 0},{round: 1}"]
    changes = ["train.rounds=7", "train.fraction=0.7", "checkpoints.keep=2", "faults.dropout=0.1"]
    comparison = compare(tmp_path, vary=vary, changes=changes)
    assert shared_rounds(comparison) == [4, 2, 0, 2, 0]
    for arm in comparison.arms[:2]:
        scratch, figures = assert_as_from_scratch(arm.folders[0]), arm.outcomes[0].figures
        down = sum(line["bytes_to_each"] for line in scratch.trace for _ in line["sampled"])
        up = sum(count for line in scratch.trace for count in line["bytes_from"].values())
        assert figures["bytes"] == pytest.approx(down + up, rel=1e-3)
        assert figures["share_moved"] == scratch.simulation["share_moved"]
        own = tailflower.Result(arm.folders[0])
        assert {line["round"] for line in own.trace} == set(range(1, 8))
        assert figures["seconds"] == pytest.approx(own.summary["seconds"], abs=0.01)


def test_traffic_includes_what_a_method_asks_before_a_round(compare, tmp_path):
    comparison = compare(tmp_path, vary=["strategy=fedavg,climb"], changes=["train.rounds=2"])
    plain, asking = (arm.outcomes[0].figures["bytes"] for arm in comparison.arms)
    assert asking > 1.2 * plain


@pytest.mark.parametrize("vary", ["train.lr=0.1,0.2", "faults=null,{dropout: 0.1}"])
def test_arms_that_differ_from_the_start_share_nothing(vary, compare, tmp_path):
    assert shared_rounds(compare(tmp_path, vary=[vary], changes=["relabel.round=3"])) == [0, 0]


def test_a_resume_trains_only_what_was_added_and_refuses_other_changes(
    compare, tmp_path, assert_as_from_scratch
):
    first = compare(tmp_path, vary=["relabel={round: 3, quantile: 0.2}"]).arms[0].folders[0]
    written = {path: path.stat().st_mtime_ns for path in first.rglob("*")}
    with pytest.raises(tailflower.InputError, match="Add --resume"):
        compare(tmp_path, vary=RELABEL)
    with pytest.raises(tailflower.InputError, match=r"train\.lr was 0\.1"):
        compare(tmp_path, vary=RELABEL, changes=["train.lr=0.2"], resume=True)
    with pytest.raises(tailflower.InputError, match="varies relabel"):
        compare(tmp_path, vary=["train.lr=0.1,0.2"], resume=True)
    with FileLock(tmp_path / ".lock"), pytest.raises(tailflower.InputError, match="in use"):
        compare(tmp_path, vary=RELABEL, resume=True)

    grown = compare(tmp_path, vary=RELABEL, seeds=[0, 1], resume=True)
    assert [arm.finished for arm in grown.arms] == [2, 2]
    assert shared_rounds(grown) == [2, 0]
    assert written == {path: path.stat().st_mtime_ns for path in first.rglob("*")}

    longer = tailflower.compare(out=tmp_path, seeds=[0], changes=["train.rounds=5"], resume=True)
    assert assert_as_from_scratch(longer.arms[0].folders[0]).rounds == 5


@pytest.mark.parametrize("stop_after", [None, 3])
def test_a_branch_that_was_stopped_goes_on_in_a_folder_that_was_moved(
    stop_after, compare, tmp_path, monkeypatch, assert_as_from_scratch
):
    run = LocalFederation.run

    def interrupted(self):
        if not self.folder.plan.parent:
            return run(self)
        if stop_after:
            run(self, stop_after)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(LocalFederation, "run", interrupted)
        with pytest.raises(KeyboardInterrupt):
            compare(tmp_path / "old", vary=RELABEL)
    shutil.move(tmp_path / "old", tmp_path / "new")
    comparison = tailflower.compare(out=tmp_path / "new", resume=True, quiet=True)
    assert shared_rounds(comparison) == [2, 0]
    assert_as_from_scratch(comparison.arms[0].folders[0])


def test_a_parallel_comparison_that_is_killed_leaves_no_process_and_resumes_to_the_same_bits(
    small, compare, executable, tmp_path, stored_models
):
    (tmp_path / "run.yaml").write_text(yaml.safe_dump(small | {"workers": 2}))
    options = ["run.yaml", "--vary", *RELABEL, "--seeds", "0,1", "--out", "killed"]
    with subprocess.Popen(
        [executable, "compare", *options], cwd=tmp_path, stdout=subprocess.PIPE
    ) as process:
        while len(list(tmp_path.glob("killed/runs/*/*/checkpoints"))) < 3:
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
        # The workers hold the pipe too, so it ends only when they all have.
        process.communicate(timeout=60)
    assert process.returncode == -signal.SIGKILL
    assert json.loads((tmp_path / "killed/comparison.json").read_text())["seeds"] == [0, 1]

    resumed = tailflower.compare(out=tmp_path / "killed", changes=["workers=1"], resume=True)
    serial = compare(tmp_path / "serial", vary=RELABEL, seeds=[0, 1])
    for one, other in zip(resumed.arms, serial.arms, strict=True):
        for seed in serial.seeds:
            assert stored_models(one.folders[seed]) == stored_models(other.folders[seed])
        for figure in ("accuracy", "tail", "bytes", "share_moved"):
            assert one.spread(figure) == other.spread(figure)


DYING = """
import os
from strategies.fedavg import FedAvg

class Dying(FedAvg):
    def train(self, *arguments):
        os._exit(9)
"""


def test_runs_that_diverge_or_die_fail_the_comparison_and_not_the_others(
    compare, tmp_path, rows, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "dying.py").write_text(DYING)
    vary = ["strategy=fedavg,dying:Dying", "train.lr=1e9,0.1"]
    with pytest.raises(tailflower.RunError, match=r"3 of 4 runs failed.*\n.*lr=1e9, seed 0"):
        compare("c", vary=vary, changes=["workers=2"])
    diverged, good, *dead = rows(tmp_path / "c/runs.csv")
    assert (diverged["status"], diverged["accuracy"]) == ("failed", "")
    assert "diverged" in diverged["failure"]
    assert good["status"] == "finished"
    assert ["process was lost" in row["failure"] for row in dead] == [True, True]
