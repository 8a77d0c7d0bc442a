import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import tailflower
from tailflower_core.config.settings import Model
from tailflower_core.data.schema import Schema
from tailflower_core.models.backbones import build_backbone

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
TINY = [
    "device=cpu",
    "workers=1",
    "data.source=digits",
    "data.imbalance.factor=10",
    "partition.clients=3",
    "model.name=cnn",
    "train={rounds: 10, batch_size: 64}",
    "relabel={round: 10}",
]


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmark needs Linux")
def test_the_gpu_script_stops_at_its_limit_and_goes_on_with_the_length_it_chose(tmp_path):
    def run(*options):
        sets = [word for change in TINY for word in ("--set", change)]
        command = [sys.executable, BENCHMARKS / "gpu.py", "--out", tmp_path, *sets, *options]
        return subprocess.check_output(command, text=True)

    shown = run("--minutes", "10", "--authors-seconds", "7")
    assert "The batched engine agrees" in shown
    assert "| The authors' program | 7.00 |" in shown
    assert "| Poster, with FedReLa | 78.63 |" in shown
    control, treated = sorted(
        map(tailflower.Result, tmp_path.glob("*-10-rounds/runs/*/seed-0")),
        key=lambda run: run.simulation["share_moved"],
    )
    assert control.simulation["share_moved"] == 0 < treated.simulation["share_moved"]
    assert control.trace[:8] == treated.trace[:8]  # With their times, so trained only once.
    assert f"| Ours, no label moved | {100 * control.test['accuracy']:.2f} |" in shown
    assert f"| Ours, with FedReLa | {100 * treated.test['accuracy']:.2f} |" in shown

    results = json.loads((tmp_path / "results.json").read_text())
    unfinished = {name: value for name, value in results.items() if "-10-rounds" not in name}
    (tmp_path / "results.json").write_text(json.dumps(unfinished))
    stopped = run("--minutes", "1e-9")
    assert "The time is up" in stopped
    assert "for 10 rounds" in stopped
    assert json.loads((tmp_path / "results.json").read_text()) == unfinished


@pytest.mark.parametrize("name", ["mlp", "cnn", "resnet8", "resnet18"])
def test_the_peers_train_the_same_network(name):
    from speed_peers.task import build_model

    shape = (3, 12, 12)
    ours = build_backbone(Model(name=name), Schema(classes=("a", "b"), input_shape=shape)).module
    theirs = build_model(SimpleNamespace(model=name, shape=shape, classes=2))[:-1]
    theirs.load_state_dict(dict(zip(theirs.state_dict(), ours.state_dict().values(), strict=True)))
    inputs = torch.randn(8, *shape, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(theirs.train()(inputs), ours.train()(inputs), atol=1e-3, rtol=0)


def test_the_arithmetic_of_a_sample_is_that_of_its_products():
    from speed_work import flops_for_a_sample

    first, rest = 2 * 40 * 256, 2 * (256 * 128 + 128 * 10)
    # Training adds two products for each layer, but the first needs no gradient for its input.
    expected = (first + rest, 2 * first + 3 * rest)
    assert flops_for_a_sample(SimpleNamespace(model="mlp", shape=(40,), classes=10)) == expected
