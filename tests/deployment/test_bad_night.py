"""The commands themselves, with sites and servers that are late, stopped, killed or wrong."""

import json

import numpy as np
import pytest
import torch

import tailflower
from tailflower.deployment.provisioning import free_port, provision
from tailflower_core.config.yaml_files import dump_yaml
from tailflower_core.tensor_files import load_tensors, read_header

# A site stops in the middle of a round for as long as the file gate-ROUND-ROWS exists.
GATED = """\
import pathlib, time
from strategies.fedloge import FedLoGe

class Gated(FedLoGe):
    def train(self, model, site, epochs):
        loss = super().train(model, site, epochs)
        gate = pathlib.Path(f"gate-{site.round}-{len(site.samples)}")
        gate.with_suffix(".reached").touch()
        while gate.exists():
            time.sleep(0.05)
        return loss
"""


def weights(path):
    return load_tensors(path, read_header(path)["kind"])[0]


@pytest.fixture
def gate(tmp_path, eventually):
    class Gate:
        def __init__(self, round_, rows):
            self._file = tmp_path / f"gate-{round_}-{rows}"
            self._file.touch()

        def await_site(self):
            eventually(self._file.with_suffix(".reached").exists)

        def open(self):
            self._file.unlink()

    (tmp_path / "gated.py").write_text(GATED)
    return Gate


def test_killing_a_site_and_then_the_server_loses_no_round_and_repeats_none(
    deployment, command, gate, eventually, tmp_path
):
    changes = ["partition.clients=2", "train.rounds=7", "relabel.round=3", "threads=1"]
    expected = tailflower.simulate(None, tmp_path / "local", changes=changes, quiet=True)
    rows = expected.trace[0]["accepted"]["site-1"]["samples"]
    options = [f"--set={change}" for change in changes]
    command("provision", "kits", "--host=127.0.0.1", f"--port={free_port()}", "--example", *options)
    while_relabeling, later = gate(3, rows), gate(5, rows)
    for site in ("site-1", "site-2"):
        settings = deployment.kit(site) / "site.yaml"
        settings.write_text(settings.read_text().replace("code: []", "code: [gated:Gated]"))
        deployment.client(site)
    deployment.server("--set=strategy.name=gated:Gated")

    while_relabeling.await_site()
    shown = command("status", "kits/server", "--check").stdout
    assert "training, 2 of 7 rounds done" in shown
    assert "site-1  online" in shown
    command("status", "kits/sites/site-1", "--check")
    deployment.kill("site-1")
    eventually(lambda: "killed" in command("status", "kits/sites/site-1").stdout)
    command("status", "kits/sites/site-1", "--check", status=1)
    while_relabeling.open()
    deployment.client("site-1")

    later.await_site()
    eventually(lambda: list(deployment.kit("site-2").glob("run/*/state/personal-000005.*")))
    deployment.kill("server")
    later.open()
    deployment.server("--set=strategy.name=gated:Gated")

    for name in ("server", "site-1", "site-2"):
        deployment.expect_exit(name, 0)
    run = tailflower.Result(deployment.run)
    assert [(line["round"], line["clients"]) for line in run.metrics] == [
        (round_, 2) for round_ in range(1, 8)
    ]
    assert (run.folder / "report.html").exists()
    assert "Going on after round 4" in deployment.log("server")
    assert deployment.log("site-2").count("Training round 5.") == 2
    final = weights(expected.folder / "model.safetensors")
    torch.testing.assert_close(weights(run.folder / "model.safetensors"), final, rtol=0, atol=0)
    for site in ("site-1", "site-2"):
        (kept,) = deployment.kit(site).glob("run/*/model.safetensors")
        assert kept.with_name("report.html").exists()
        personal = weights(expected.folder / f"clients/{site}/personal.safetensors")
        torch.testing.assert_close(weights(kept), final, rtol=0, atol=0)
        own = weights(kept.with_name("personal.safetensors"))
        torch.testing.assert_close(own, personal, rtol=0, atol=0)


def write_site(deployment, name, rows, classes=("ill", "well"), **settings):
    rng = np.random.default_rng(rows)
    labels = np.arange(rows) % 2
    values = rng.normal(size=(rows, 2)) + 4 * labels[:, None] - 2
    lines = [f"{a:.3f},{b:.3f},{classes[c]}" for (a, b), c in zip(values, labels, strict=True)]
    (deployment.kit(name) / "own.csv").write_text("\n".join(["a,b,outcome", *lines]))
    (deployment.kit(name) / "site.yaml").write_text(dump_yaml({"data": "own.csv", **settings}))


def write_config(deployment, sites, **keys):
    provision(deployment.kits, hosts=["localhost"], port=free_port(), sites=sites)
    schema = {
        "classes": ["ill", "well"],
        "label": "outcome",
        "columns": [{"name": c} for c in "ab"],
    }
    config = {"data": {"schema": schema}, "model": "mlp", "strategy": "fedavg", **keys}
    (deployment.kit("server") / "config.yaml").write_text(dump_yaml(config))


def test_a_site_is_added_late_and_another_is_stopped_and_returns(deployment, gate, eventually):
    keys = {"strategy": "gated:Gated", "train": {"rounds": 6}, "relabel": {"round": 2}}
    write_config(deployment, ["leeds", "york"], **keys)
    write_site(deployment, "leeds", 100, allow_code="gated:Gated")
    write_site(deployment, "york", 50, allow_code="gated:Gated")
    first, second = gate(2, 80), gate(3, 80)
    deployment.server()
    deployment.client("leeds")
    deployment.client("york")

    def is_online(site):
        return deployment.status("server")["sites"].get(site, {}).get("online")

    first.await_site()
    eventually(lambda: '"round": 2' in (deployment.kit("york") / "run/sent.jsonl").read_text())
    provision(deployment.kits, sites=["hull"])
    write_site(deployment, "hull", 30, allow_code="gated:Gated", share={"scores": False})
    deployment.client("hull")
    eventually(lambda: is_online("hull"))
    deployment.stop("york")
    (labels,) = deployment.kit("york").glob("run/*/state/labels-*")
    relabeled = labels.stat().st_mtime_ns
    first.open()
    second.await_site()
    deployment.client("york")
    eventually(lambda: is_online("york"))
    eventually((deployment.kit("hull") / "run/sent.jsonl").exists)
    second.open()

    for name in ("server", "leeds", "york", "hull"):
        deployment.expect_exit(name, 0)
    run = tailflower.Result(deployment.run)
    took_part = [set(line["accepted"]) for line in run.trace]
    assert took_part[1] == {"leeds", "york"}
    assert "york" not in took_part[2]
    assert took_part[-1] == {"hull", "leeds", "york"}
    assert labels.stat().st_mtime_ns == relabeled
    assert run.summary["scored_on"] == "sites"
    assert run.test["accuracy"] > 0.9
    assert run.summary["sites"]["each"]["hull"] == {}
    assert "accuracy" not in (deployment.kit("hull") / "run/sent.jsonl").read_text()

    # Started once more, the server keeps the result that the sites are no longer there to give.
    summary = (run.folder / "summary.json").read_text()
    deployment.server()
    eventually(lambda: "This run is complete" in deployment.log("server"))
    deployment.client("york")
    deployment.expect_exit("york", 0)
    deployment.stop("server")
    assert (run.folder / "summary.json").read_text() == summary


def test_a_site_that_does_not_fit_is_named_and_everyone_exits_with_an_error(deployment):
    write_config(deployment, ["leeds"])
    write_site(deployment, "leeds", 20, classes=("ill", "Jane Doe"))
    deployment.server()
    deployment.client("leeds")
    deployment.expect_exit("server", 2)
    deployment.expect_exit("leeds", 1)
    assert "error: leeds can't join" in deployment.log("server")
    assert "class" in deployment.status("server")["detail"]
    assert "Jane Doe" in deployment.log("leeds")
    assert "Jane Doe" not in deployment.log("server")
    assert json.loads((deployment.run / "summary.json").read_text())["rounds"] == 0
