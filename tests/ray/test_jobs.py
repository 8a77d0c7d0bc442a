"""All of the runtime but Ray itself, which a stand-in in this process replaces."""

import os
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tailflower
from strategies.fedavg import FedAvg
from tailflower.simulation import grid, run
from tailflower.simulation.on_ray import crew
from tailflower.simulation.on_ray.crew import Places
from tailflower.simulation.on_ray.node import Node
from tailflower_core.config.loading import load_config

CHANGES = {"train.rounds": 4, "relabel.round": 3, "workers": 1}


@pytest.fixture
def stand_in(monkeypatch):
    """Lists each job's visits. `dies` says after which calls an actor is lost."""
    seen = SimpleNamespace(visits=[], nodes=[], dies=lambda method: False)

    class Line:
        def __init__(self, parcel):
            self.parcel, self.node = parcel, Node()
            seen.nodes.append(self.node)

        def send(self, request):
            self.request = request

        def poll(self, seconds):
            return True

        def recv(self):
            method, *arguments = self.request
            value = None
            if method == "load":
                value = self.node.load(*arguments, *self.parcel)
            if method == "answer":
                seen.visits += pickle.loads(arguments[0])[1].values()
                value = self.node.answer(*arguments)
            return ("lost", "It was killed.") if seen.dies(method) else ("done", value)

        def close(self):
            self.node._janitor.clear_up()

    def cluster(parcel, cpus):
        parcel.file.seek(0)
        held = parcel.pickled, parcel.file.read()
        return SimpleNamespace(
            nodes=[{"CPU": 1, "GPU": 1}],
            address="here",
            connect=lambda: Line(held),
            close=lambda: None,
        )

    monkeypatch.setattr(crew, "Cluster", cluster)
    monkeypatch.setattr(run, "check_ray", lambda: None)
    return seen


def simulate(folder, runtime, changes=(), **options):
    changes = {} if "config" in options else CHANGES | dict(changes)
    return tailflower.simulate(
        out=folder / runtime, changes=changes, runtime=runtime, quiet=True, **options
    ).folder


def both(folder, changes=(), **options):
    return [simulate(folder, runtime, changes, **options) for runtime in ("local", "ray")]


def test_every_strategy_leaves_the_local_folder(tmp_path, stand_in, strategy, assert_same_run):
    assert_same_run(*both(tmp_path, {"strategy": strategy, "train.fraction": 0.6}))


@pytest.mark.parametrize("mode", ["federated", "local"])
def test_label_distributions_leave_the_local_folder(tmp_path, stand_in, mode, assert_same_run):
    rng = np.random.default_rng(0)
    np.savez(tmp_path / "rows.npz", X=rng.normal(size=(90, 4)), y=rng.dirichlet([1, 1, 1], 90))
    config = {
        "task": "label-distribution",
        "data": {"source": str(tmp_path / "rows.npz")},
        "partition": {"clients": 2},
        "train": {"rounds": 2},
        "workers": 1,
        "strategy": {"name": "rda", "mode": mode, "epochs": 2},
    }
    assert_same_run(*both(tmp_path, config=config))


def test_a_gpu_is_demanded_of_the_workers_alone(tmp_path, stand_in, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(tailflower.InputError, match="torch finds no CUDA GPU"):
        simulate(tmp_path, "ray", {"device": "cuda", "engine": "batched"})
    assert (tmp_path / "ray/checkpoints/round-000000.safetensors").exists()
    assert len(stand_in.visits) == 1


def test_a_batched_branch_and_its_resume_leave_the_local_folder(
    tmp_path, stand_in, assert_same_run
):
    parent = simulate(tmp_path / "parent", "local", {"engine": "batched"})
    changes = {"engine": "batched", "start_from": str(parent)}
    assert_same_run(*both(tmp_path, changes | {"train.rounds": 5}))
    assert_same_run(*both(tmp_path, changes | {"train.rounds": 7}, resume=True))
    assert sum(bool(visit.parent_files) for visit in stand_in.visits) == 5


def test_a_job_carries_only_the_state_that_its_round_reads(tmp_path, stand_in):
    simulate(tmp_path, "ray", {"train.rounds": 8})
    filled = [[name for name, data in visit.files.items() if data] for visit in stand_in.visits]
    assert sorted(filled[-6]) == [
        *("site.json", "state/labels-000003.safetensors", "state/personal-000007.safetensors")
    ]
    assert not any("sent.jsonl" in visit.files for visit in stand_in.visits)


def test_a_feature_cache_goes_to_a_worker_once(tmp_path, stand_in, monkeypatch, assert_same_run):
    timm = pytest.importorskip("timm")
    create = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda name, pretrained, **o: create(name, False, **o)
    )
    changes = {
        "model": {"name": "timm:test_resnet", "frozen": True, "input_size": 32},
        "strategy": "fedavg",
        "faults": {"restart": 0.5},
    }
    both(tmp_path, changes)
    local, ray = both(tmp_path, changes | {"train.rounds": 6}, resume=True)
    assert_same_run(local, ray)
    sent = [name for visit in stand_in.visits for name in visit.files if "features" in name]
    assert len(sent) == len(list(ray.glob("clients/*/features/*"))) == 10
    assert sum(stand_in.nodes[-1]._sites.restarts.values()) > 0


def test_lost_jobs_and_late_replies_hold_nothing_up_when_memory_is_short(
    tmp_path, stand_in, monkeypatch, assert_same_run
):
    monkeypatch.setattr(grid, "_UNREAD_BYTES", 0)
    stand_in.dies = lambda method: method == "answer" and len(stand_in.visits) % 9 == 0
    late = [{"kind": "delay", "site": f"site-{n}", "seconds": 5} for n in (2, 4)]
    assert_same_run(*both(tmp_path, {"strategy": "moon", "faults": {"script": late}}))
    assert len(stand_in.nodes) > 2


@pytest.mark.parametrize("method", ["ping", "load", "answer"])
def test_workers_that_keep_dying_end_the_run(tmp_path, stand_in, method):
    stand_in.dies = lambda called: called == method
    with pytest.raises(tailflower.RunError, match=r"died 3 times in a row.*It was killed"):
        simulate(tmp_path, "ray")
    assert len(stand_in.nodes) == 3


def test_a_damaged_file_is_named_by_its_place_in_the_run(tmp_path, stand_in):
    state = simulate(tmp_path, "ray") / "clients/site-1/state/personal-000004.safetensors"
    os.truncate(state, 50)
    with pytest.raises(tailflower.InputError) as refusal:
        simulate(tmp_path, "ray", {"train.rounds": 5}, resume=True)
    assert str(state) in str(refusal.value)


def test_an_error_that_cannot_be_pickled_still_shows_its_trace(tmp_path, stand_in, monkeypatch):
    def fail(*arguments):
        raise ValueError("no luck", lambda: None)

    monkeypatch.setattr(FedAvg, "loss", fail)
    with pytest.raises(tailflower.RunError, match=r"(?s)in fail.*ValueError.*no luck"):
        simulate(tmp_path, "ray", {"strategy": "fedavg"})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, (11, 1, 0)),
        ({"threads": 2}, (5, 2, 0)),
        ({"threads": 32}, (1, 8, 0)),
        ({"workers": 50}, (20, 1, 0)),
        ({"device": "auto"}, (2, 1, 1)),
        ({"device": "cuda", "workers": 5, "threads": 8}, (5, 3, 0.3333)),
    ],
)
def test_workers_follow_the_clusters_resources(changes, expected):
    nodes = [{"CPU": 8}, {"CPU": 3, "GPU": 2}, {}]
    assert Places.choose(load_config(None, changes), nodes, cohort=20) == expected


@pytest.mark.parametrize("given", ["soon", "0", "nan"])
def test_a_wait_that_is_no_time_is_refused(given, monkeypatch):
    monkeypatch.setenv("TAILFLOWER_RAY_WAIT", given)
    with pytest.raises(tailflower.InputError, match="TAILFLOWER_RAY_WAIT"):
        crew.patience()
