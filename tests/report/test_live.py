import shutil
import sys
from types import SimpleNamespace

import pytest

from server.observer import Observer
from tailflower.report import live, write_report
from tailflower.result import Result
from tailflower_core.config.loading import load_config
from tailflower_core.errors import InputError, RunError


class AfterRound(Observer):
    def __init__(self, act):
        self._act = act

    def round_finished(self, metrics):
        self._act(metrics["round"])


def stop_after(last):
    def act(round_):
        if round_ == last:
            raise KeyboardInterrupt

    return AfterRound(act)


@pytest.fixture
def clock(monkeypatch):
    """The report's clock, which moves only when a test moves it."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(live, "time", SimpleNamespace(monotonic=lambda: clock.now))
    return clock


def test_the_report_can_be_read_while_the_run_goes(tmp_path, play, page, clock):
    seen = {}

    class Reader(Observer):
        def attempt_started(self, round_, attempt):
            seen[round_ - 1] = page(tmp_path / "run").text
            clock.now += 10

    run = play(tmp_path / "run", {"relabel.round": 3}, watcher=Reader())
    accuracy = Result(run).metrics[2]["test"]["accuracy"]
    assert "No model has been scored yet" in seen[0]
    assert "Still running, with 3 of 4 rounds done" in seen[3]
    assert f"The model of round 3 is right on {accuracy:.1%}" in seen[3]
    assert ["Re-labeled samples" in seen[round_] for round_ in (2, 3)] == [False, True]
    assert "Still running" not in page(run).text


def test_writing_takes_a_small_share_however_long_the_run_grows(tmp_path, clock, monkeypatch):
    spent = []

    def write(self, status):
        spent.append(0.01 + round_ * 1e-5)
        clock.now += spent[-1]

    monkeypatch.setattr(live.LiveReport, "write", write)
    report = live.LiveReport(tmp_path, None)
    for round_ in range(1, 100_001):
        clock.now += 0.005
        report.round_finished({"round": round_})
    assert len(spent) > 10
    assert sum(spent) < 0.01 * clock.now


def test_a_round_that_was_too_quick_to_write_shows_during_the_next_wait(
    digits_run, tmp_path, clock
):
    run = shutil.copytree(digits_run, tmp_path / "run")
    report = live.LiveReport(run, None)
    report.started(7, 8)
    (run / "report.html").unlink()
    report.round_finished({"round": 8})
    assert not (run / "report.html").exists()
    clock.now += 10
    report.waiting(["site-1"], "to reply", 60)
    assert (run / "report.html").exists()


def test_nothing_is_written_for_a_run_that_never_started(tmp_path):
    with live.reporting(tmp_path / "run", load_config(None)):
        pass
    with pytest.raises(InputError), live.reporting(tmp_path / "run", load_config(None)):
        raise InputError("refused")
    assert list(tmp_path.iterdir()) == []


def test_a_failed_run_says_so_and_why(tmp_path, play, page):
    script = [{"kind": "drop", "site": site, "rounds": [3]} for site in ("site-1", "site-2")]
    with pytest.raises(RunError):
        play(tmp_path / "run", {"faults.script": script})
    text = page(tmp_path / "run").text
    assert (
        "This run failed, with 2 of 4 rounds done. Round 3 had 1 good reply, and needed 2" in text
    )
    assert "The model of round 2" in text
    assert "4 failed attempts" in text


def test_a_resumed_run_has_the_report_of_one_that_never_stopped(tmp_path, play, page):
    changes, run = {"relabel.round": 2}, tmp_path / "stopped" / "run"
    with pytest.raises(KeyboardInterrupt):
        play(run, changes, watcher=stop_after(2))
    assert "This run was stopped, with 2 of 4 rounds done" in page(run).text
    play(run, changes, resume=True)
    resumed, whole = page(run), page(play(tmp_path / "whole" / "run", changes))
    assert resumed.rows == whole.rows
    assert resumed.text.partition(" Time ")[0] == whole.text.partition(" Time ")[0]


def test_an_earlier_ending_is_not_taken_for_that_of_a_longer_run(tmp_path, play, page):
    run, seen = play(tmp_path / "run"), []
    look = AfterRound(lambda _: seen.append(page(write_report(run).parent).text))
    play(run, {"train.rounds": 6}, resume=True, watcher=look)
    assert "Not finished, with 5 of 6 rounds done" in seen[0]
    assert "Not finished" not in page(run).text


def test_a_round_without_a_checkpoint_and_a_torn_line_do_not_count(digits_run, tmp_path, page):
    run = shutil.copytree(digits_run, tmp_path / "run")
    (run / "summary.json").unlink()
    (run / "checkpoints" / "round-000008.safetensors").unlink()
    with (run / "trace.jsonl").open("a") as trace:
        trace.write('{"round": 9, "att')
    text = page(write_report(run).parent).text
    assert "Not finished, with 7 of 8 rounds done" in text
    assert "Replies used 21" in text


def test_a_report_that_cannot_be_written_does_not_stop_the_training(tmp_path, play, clock):
    run = tmp_path / "run"

    def block(round_):
        if round_ == 1:
            (run / "report.html").unlink()
            (run / "report.html").mkdir()
        clock.now += 10

    with pytest.raises(RunError, match=r"report\.html.*The model and its scores are saved"):
        play(run, watcher=AfterRound(block))
    assert Result(run).summary["status"] == "finished"


def test_tensorboard_gets_each_round_once_across_a_resume(tmp_path, play):
    loading = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    run = tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        play(run, {"tensorboard": True}, watcher=stop_after(3))
    (run / "checkpoints" / "round-000003.safetensors").unlink()
    play(run, {"tensorboard": True}, resume=True)
    logs = loading.EventAccumulator(str(run / "tensorboard"), purge_orphaned_data=False).Reload()
    points = logs.Scalars("test/accuracy")
    assert [point.step for point in points] == [1, 2, 3, 4]
    expected = [line["test"]["accuracy"] for line in Result(run).metrics]
    assert [point.value for point in points] == pytest.approx(expected)
    assert len(logs.Scalars("train/loss")) == 4


def test_a_missing_tensorboard_is_said_before_training(tmp_path, play, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(InputError, match=r"pip install 'tailflower\[tensorboard\]'"):
        play(tmp_path / "run", {"tensorboard": True})
    assert list(tmp_path.iterdir()) == []
