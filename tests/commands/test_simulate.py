import contextlib
import json
import os
import pty
import signal
import subprocess
import sys

import pytest
import yaml

import tailflower

SHORT = ["--set", "train.rounds=3", "--set", "relabel.round=3", "--set", "workers=1"]


def test_the_embedded_example_learns_and_leaves_a_complete_run(command, tmp_path):
    shown = command("simulate").stdout
    [run] = (tmp_path / "runs").iterdir()
    summary = json.loads((run / "summary.json").read_text())
    assert summary["rounds"] == 40
    assert summary["test"]["balanced_accuracy"] > 0.85
    assert min(summary["test"][group] for group in ("head", "medium", "tail")) > 0.6
    assert sum(map(sum, summary["test"]["confusion"])) == 359
    assert len((run / "metrics.jsonl").read_text().splitlines()) == 40
    assert yaml.safe_load((run / "config.yaml").read_text())["strategy"]["sparsity"] == 0.6
    assert (run / "report.html").exists()

    assert "\x1b" not in shown
    assert "round 40/40" in shown
    for title, scores in (("Before", summary["before_relabel"]), ("After", summary["test"])):
        [line] = [line for line in shown.splitlines() if f"{title} re-labeling" in line]
        assert f"{scores['accuracy']:.1%}" in line

    again = tailflower.simulate(run / "config.yaml", tmp_path / "again", quiet=True)
    assert (again.folder / "model.safetensors").read_bytes() == (
        run / "model.safetensors"
    ).read_bytes()
    listed = command("sent", run / "clients/site-1").stdout
    assert "42 messages" in listed
    assert "weights/shared.float32: float32 [" in listed


def test_a_terminal_gets_a_bar_with_the_time_left(executable, tmp_path):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    process = subprocess.Popen(
        [executable, "simulate", "--set", "workers=1"], cwd=tmp_path, stdout=theirs, env=environment
    )
    os.close(theirs)
    shown = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert "━" in shown.decode()
    assert b" left" in shown


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "train.round=5"], 'Did you mean "rounds"'),
        (["--set", "train.rounds=5"], "relabel.round: 31 is past the end"),
        (["--set", "data.source=fashion_mnist"], 'Did you mean "fashion-mnist"'),
        (["missing.yaml"], "missing.yaml: No such file"),
        (["--resume"], "--out"),
    ],
)
def test_wrong_input_exits_with_2_and_leaves_nothing(command, tmp_path, arguments, message):
    assert message in command("simulate", *arguments, status=2).stderr
    assert list(tmp_path.iterdir()) == []


def test_a_failed_run_exits_with_1(command):
    assert "diverged" in command("simulate", *SHORT, "--set", "train.lr=1e4", status=1).stderr


def test_help_imports_nothing_heavy():
    code = "import sys, tailflower.cli; print({'torch', 'flwr', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_run_at_a_resumable_point(executable, tmp_path, stored_models, stop):
    process = subprocess.Popen(
        [executable, "simulate", "--out", "run", "--set", "train.rounds=60"],
        cwd=tmp_path,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        # A shell starts background jobs with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    next(line for line in process.stdout if line.startswith("round  5"))
    process.send_signal(stop)
    rest = process.communicate()[0]
    assert process.returncode == 128 + stop
    assert "--resume" in rest
    assert "Traceback" not in rest
    assert tailflower.Result(tmp_path / "run").summary["status"] == "interrupted"
    resumed = tailflower.simulate(out=tmp_path / "run", resume=True, changes={"workers": 1})
    whole = tailflower.simulate(out=tmp_path / "whole", changes={"train.rounds": 60, "workers": 1})
    assert stored_models(resumed.folder) == stored_models(whole.folder)


OWN_MODEL = """
from torch import nn

def network(input_shape, num_classes):
    assert (input_shape, num_classes) == ((1, 8, 8), 10)
    return nn.Sequential(nn.Flatten(), nn.Dropout(0.2), nn.Linear(64, 40), nn.ReLU())
"""


def test_the_command_works_beside_a_server_py_and_a_client_py(command, tmp_path):
    (tmp_path / "server.py").write_text("raise SystemExit('the wrong server.py')")
    (tmp_path / "client.py").write_text(OWN_MODEL)
    shown = command("simulate", "--set", "model.name=client:network", "--out", "run").stdout
    assert "lost" not in shown
    assert tailflower.Result(tmp_path / "run").test["accuracy"] > 0.7

    def python(*arguments):
        return subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, capture_output=True, text=True
        )

    assert python("-m", "tailflower", "simulate", *SHORT).returncode == 0
    refusal = python("-c", "import tailflower; tailflower.simulate()").stderr
    assert f"{tmp_path / 'server.py'} hides" in refusal


def test_a_script_needs_no_main_guard_and_keeps_its_own_random_state(tmp_path):
    (tmp_path / "script.py").write_text(
        "import torch, tailflower\n"
        "state, threads = torch.get_rng_state(), torch.get_num_threads()\n"
        "result = tailflower.simulate(changes={'workers': 2}, quiet=True)\n"
        "same = state.equal(torch.get_rng_state()), threads == torch.get_num_threads()\n"
        "print(result.rounds, *same)\n"
    )
    shown = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    assert shown == "40 True True\n"
