"""One run over TLS, with all that reaches the server's port recorded, beside the local runtime."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

import tailflower
from server.deployment.gateway import Gateway
from strategies.base.flower_private.link_grid import LinkGrid
from tailflower_core.config.loading import load_config
from tailflower_core.data.federation import federate
from tailflower_core.tensor_files import load_tensors, read_header

CONFIG = {
    "engine": "plain",
    "data": {"source": "digits", "imbalance": {"factor": 20}},
    "partition": {"clients": 2, "alpha": 0.5},
    "model": "mlp",
    "strategy": "fedloge",
    "train": {"rounds": 6, "epochs": 2, "batch_size": 16},
    "relabel": {"round": 4},
}


@pytest.fixture(scope="module")
def deployed(tmp_path_factory):
    bodies, replies = [], []
    serve, pull = Gateway.__call__, LinkGrid.pull_messages

    async def recorded_serve(gateway, scope, receive, send):
        body = bytearray()
        bodies.append(body)

        async def recorded_receive():
            event = await receive()
            body.extend(event.get("body", b""))
            return event

        await serve(gateway, scope, recorded_receive, send)

    def recorded_pull(grid, ids):
        pulled = pull(grid, ids)
        replies.extend(pulled)
        return pulled

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Gateway, "__call__", recorded_serve)
        patch.setattr(LinkGrid, "pull_messages", recorded_pull)
        out = tmp_path_factory.mktemp("processes")
        result = tailflower.simulate(CONFIG, out, runtime="processes", quiet=True)
    return SimpleNamespace(result=result, traffic=b"".join(bodies), replies=replies)


def weights(path):
    return load_tensors(path, read_header(path)["kind"])[0]


def test_fedloge_with_fedrela_ends_as_it_does_in_one_process(deployed, tmp_path):
    local, run = tailflower.simulate(CONFIG, tmp_path, quiet=True), deployed.result
    assert local.simulation["share_moved"] > 0
    for site in ("site-1", "site-2"):
        relabeled = f"clients/{site}/relabeled-000004.csv"
        assert (run.folder / relabeled).read_text() == (tmp_path / relabeled).read_text()
    for model in ("model", "clients/site-1/personal", "clients/site-2/personal"):
        ours, theirs = (weights(f / f"{model}.safetensors") for f in (run.folder, tmp_path))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-5)
    assert run.metrics == local.metrics


def test_replies_hold_only_weights_and_a_few_scalars(deployed):
    scalars, arrays = set(), set()
    for reply in deployed.replies:
        assert not reply.content.config_records
        for record, values in reply.content.metric_records.items():
            assert all(isinstance(value, int | float) for value in values.values())
            scalars |= {f"{record}/{name}" for name in values}
        for values in reply.content.array_records.values():
            arrays |= {(name, array.shape) for name, array in values.items()}
    assert scalars == {
        "metrics/samples",
        "metrics/round",
        "metrics/loss",
        "scores/global.accuracy",
        "scores/global.balanced_accuracy",
        "scores/personal.accuracy",
        "scores/personal.balanced_accuracy",
    }
    # One flat array, of one size at every site: no room for anything that follows the data.
    ((name, (size,)),) = arrays
    assert name.startswith("shared")
    assert size <= sum(
        t.numel() for t in weights(deployed.result.folder / "model.safetensors").values()
    )


def test_no_row_label_or_class_count_reaches_the_servers_port(deployed):
    sent = next(r for r in deployed.replies if r.content.array_records).content["weights"]
    assert next(iter(sent.values())).data[-1000:] in deployed.traffic, "the recording must work"
    data = federate(load_config(CONFIG))
    for name in data.shards:
        train = data.site(name).train
        for secret in (*train.fetch(slice(0, 5)), train.targets[:40], train.class_counts(10)):
            for dtype in (np.uint8, np.int32, np.int64, np.float32):
                assert secret.numpy().astype(dtype).tobytes() not in deployed.traffic


def test_no_key_or_partition_is_left_in_the_run(deployed):
    names = {path.name for path in deployed.result.folder.rglob("*")}
    assert "summary.json" in names
    assert not [name for name in names if name.endswith(".key") or "partition" in name]


@pytest.mark.parametrize(
    ("change", "message"),
    [({"partition.clients": 65}, "64 at most"), ({"faults": {}}, "staged by the local")],
)
def test_what_it_cannot_run_is_refused_at_once(tmp_path, change, message):
    with pytest.raises(tailflower.InputError, match=message):
        tailflower.simulate(CONFIG, tmp_path / "run", changes=change, runtime="processes")
    assert not (tmp_path / "run").exists()
