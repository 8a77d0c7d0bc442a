"""The Ray that the command starts for itself."""

import re
import shutil
import signal
import sys
from pathlib import Path

import pytest

import tailflower

LOOPBACK = {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
OWN_MODEL = """
import subprocess, sys
from pathlib import Path

from torch import nn


def small(input_shape):
    if "ray" in sys.modules:
        from ray._private.authentication.authentication_utils import is_token_auth_enabled

        assert is_token_auth_enabled()
        Path("listening").write_bytes(subprocess.check_output(["ss", "-Hltun"]))
    return nn.Sequential(nn.Flatten(), nn.Linear(64, 16), nn.ReLU())
"""


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_it_runs_the_users_code_to_the_local_result_and_keeps_to_loopback(
    island, executable, tmp_path, monkeypatch, assert_same_run
):
    (tmp_path / "client.py").write_text(OWN_MODEL)
    changes = ["model.name=client:small", "train.rounds=2", "relabel.round=2", "workers=1"]
    island.run(
        *("strace", "-f", "--seccomp-bpf", "-o", "calls", "-e", "connect,sendto,sendmsg,sendmmsg"),
        *(executable, "simulate", "--runtime=ray", "--out=ray", *(f"--set={c}" for c in changes)),
        cwd=tmp_path,
    )
    assert island.processes() == []

    calls = (tmp_path / "calls").read_text(errors="replace")
    tried = re.findall(r'sin6?_port=htons\((\d+)\).*?(?:inet_addr\(|AF_INET6, )"([^"]+)"', calls)
    assert len(tried) > 10
    assert [(host, port) for port, host in tried if host not in LOOPBACK or port == "53"] == []
    listening = [line.split()[4] for line in (tmp_path / "listening").read_text().splitlines()]
    assert len(listening) > 3
    assert {address.rpartition(":")[0].strip("[]") for address in listening} <= LOOPBACK

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    local = tailflower.simulate(out="local", changes=changes, quiet=True)
    assert_same_run(local.folder, tmp_path / "ray")


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_a_stopped_command_leaves_no_process_and_no_file(
    island, executable, tmp_path, eventually, how, status
):
    command = island.start(
        *(executable, "simulate", "--runtime=ray", "--out=run"),
        *("--set=train.rounds=9999", "--set=workers=1"),
        cwd=tmp_path,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    eventually((tmp_path / "run/metrics.jsonl").exists)
    folders = {Path(f"/proc/{pid}/cwd").resolve() for pid in island.processes()}
    (private,) = (folder for folder in folders if folder.name.startswith("tailflower-"))
    command.send_signal(how)

    assert "Traceback" not in command.communicate(timeout=120)[0]
    assert command.returncode == status
    eventually(lambda: not island.processes())
    assert not private.exists()


def test_without_ray_the_run_is_refused_before_a_folder_is_made(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(tailflower.InputError, match=r"pip install 'tailflower\[ray\]'"):
        tailflower.simulate(out=tmp_path / "run", runtime="ray")
    assert list(tmp_path.iterdir()) == []
