import os
import signal

import pytest

import tailflower
from tailflower.simulation import worker
from tailflower.simulation.worker import Worker

CHANGES = {
    "train.rounds": 4,
    "relabel.round": 3,
    "model.name": "cnn",
    "data.augment": True,
    "faults": {"dropout": 0.1, "delay": 0.1},
}


@pytest.fixture
def answered(monkeypatch):
    """Holds the run until its worker is up, and lists what the worker is asked."""
    messages, call, ready = [], Worker.__call__, Worker.wait_until_ready
    start = Worker.__init__

    def start_and_wait(self, parcel):
        start(self, parcel)
        ready(self)

    monkeypatch.setattr(Worker, "__init__", start_and_wait)
    monkeypatch.setattr(Worker, "wait_until_ready", lambda self: None)
    monkeypatch.setattr(Worker, "__call__", lambda w, m: messages.append((w, m)) or call(w, m))
    return messages


def simulate(out, workers, **changes):
    return tailflower.simulate(out=out, changes=CHANGES | {"workers": workers} | changes)


def test_one_worker_equals_two(tmp_path, strategy, answered, stored_models):
    one, two = (simulate(tmp_path / str(n), n, strategy=strategy) for n in (1, 2))
    assert any(message.metadata.message_type == "train" for _, (message,) in answered)
    assert stored_models(one.folder) == stored_models(two.folder)
    assert one.metrics == two.metrics


def test_a_killed_worker_costs_only_a_retry(tmp_path, answered, monkeypatch, capsys, stored_models):
    call = Worker.__call__

    def die_on_training(asked, bundle):
        if bundle[0].metadata.message_type == "train":
            os.kill(asked._process.pid, signal.SIGKILL)
        return call(asked, bundle)

    monkeypatch.setattr(Worker, "__call__", die_on_training)
    one, two = simulate(tmp_path / "one", 1), simulate(tmp_path / "two", 2)
    assert "worker process was lost" in capsys.readouterr().out
    assert stored_models(one.folder) == stored_models(two.folder)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_head_start_gives_the_only_worker_or_is_ended(tmp_path, workers, answered):
    with worker.head_start():
        ((process, _),) = worker._started_early
        simulate(tmp_path, workers)
        assert process.returncode is not None
    assert {asked._process for asked, _ in answered} == ({process} if workers == 2 else set())
