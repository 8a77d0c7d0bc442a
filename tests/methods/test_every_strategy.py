"""What must hold for every classification strategy."""

import pytest
import torch
from flwr.app import ArrayRecord
from safetensors.torch import load_file

from strategies.base import wire
from strategies.base.averaging import WeightedMean
from tailflower import FedAvg


def assert_all_finite(run):
    files = [run.folder / "model.safetensors", *run.folder.glob("clients/*/personal.safetensors")]
    for file in files:
        assert all(tensor.isfinite().all() for tensor in load_file(file).values()), file
    assert [played.left_out for played in run.rounds] == [{}] * len(run.rounds)


@pytest.fixture
def awkward(federation, images):
    def make(classes, **settings):
        sites = {f"{n} samples": images([i % classes for i in range(n)], n) for n in (0, 1, 3, 33)}
        sites["one class"] = images([classes - 1] * 20)
        settings |= {"train": {"batch_size": 32}, "relabel": {"round": 2, "quantile": 0.2}}
        return federation(rounds=2, sites=sites, test=images(range(classes)), **settings).run()

    return make


@pytest.mark.parametrize("model", ["linear", "cnn", "resnet8"])
@pytest.mark.parametrize("classes", [2, 7, 100])
def test_tiny_empty_and_one_class_clients_train_to_finite_weights(
    awkward, strategy, classes, model
):
    run = awkward(classes, strategy=strategy, model={"name": model})
    assert_all_finite(run)
    assert run.round(2).sampled == ["1 samples", "3 samples", "33 samples", "one class"]


@pytest.mark.parametrize(
    ("model", "strategy"),
    [("resnet18", "fedavg"), ("mlp", {"name": "fedetf-dr", "norm": "batch"})],
)
def test_batch_norm_over_a_single_value_trains(awkward, model, strategy):
    assert_all_finite(awkward(7, strategy=strategy, model={"name": model}))


@pytest.mark.parametrize("model", ["linear", "cnn"])
def test_it_learns_rare_classes_before_and_after_relabeling(federation, images, strategy, model):
    sites = {"a": images([0] * 90 + [1] * 30), "b": images([0] * 40 + [1] * 20 + [2] * 12, 1)}
    run = federation(
        rounds=12,
        strategy=strategy,
        model={"name": model},
        sites=sites,
        test=images([0, 1, 2] * 20, 2),
        train={"batch_size": 8},
        relabel={"round": 11},
    ).run()
    assert run.result.summary["before_relabel"]["balanced_accuracy"] > 0.9
    assert run.result.test["balanced_accuracy"] > 0.9


def test_the_model_is_the_methods_aggregate_with_dtypes_kept(
    federation, strategy, assert_is_the_aggregate
):
    strategy |= {"server_momentum": 0}
    run = federation(strategy=strategy, model={"name": "cnn"}, train={"batch_size": 64})
    before, played = run.model, run.step()
    sizes = {client.name: len(client.labels) for client in run.clients}
    assert_is_the_aggregate(strategy["name"], before, played, sizes)
    assert {torch.int64, torch.float32} == {
        sent.dtype for sent in played.updates["site-1"].values()
    }


def test_averaging_rounds_counters_and_keeps_half_precision_exact():
    mean = WeightedMean()
    mean.add({"steps": torch.tensor([1]), "half": torch.tensor([60_000.0]).half()}, 100)
    mean.add({"steps": torch.tensor([2]), "half": torch.tensor([60_000.0]).half()}, 300)
    result = mean.result()
    assert (result["steps"].item(), result["steps"].dtype) == (2, torch.int64)
    assert (result["half"].item(), result["half"].dtype) == (60_000, torch.float16)


def test_a_site_sends_only_weights_scalars_and_what_its_method_declares(federation, strategy):
    run = federation(strategy=strategy, model={"name": "cnn"}, relabel={"round": 2}).run()
    answers = [m.contents for m in run.messages if m.is_reply and m.type == "query.survey"]
    declared = {"climb": {1}, "fedyoyo": {10}}.get(strategy["name"], set())
    assert {len(v) for answer in answers for v in answer["values"].values()} == declared
    assert not any(answer["arrays"] for answer in answers)
    replies = [m.contents for m in run.messages if m.is_reply and m.type != "query.survey"]
    assert {name for reply in replies for name in reply["arrays"]} == {
        "weights/shared.float32",
        "weights/buffer.float32",
        "weights/buffer.int64",
    }
    scores = {
        f"scores/{m}.{s}" for m in ("global", "personal") for s in ("accuracy", "balanced_accuracy")
    }
    values = [item for reply in replies for item in reply["values"].items()]
    assert {name for name, _ in values} <= {
        "metrics/round",
        "metrics/samples",
        "metrics/loss",
        *scores,
    }
    assert all(isinstance(value, int | float) for _, value in values)


def test_flowers_own_loop_can_drive_it(federation, strategy):
    ours, theirs = (federation(rounds=2, strategy=strategy) for _ in range(2))
    loop = theirs._local.loop
    initial = wire.pack(loop.model.weights(("shared", "buffer", "fixed")))
    result = loop.method.start(theirs._local.grid, initial, num_rounds=2)
    assert isinstance(result.arrays, ArrayRecord)
    torch.testing.assert_close(loop.model.named(wire.unpack(result.arrays)), ours.run().model)
    assert list(result.evaluate_metrics_clientapp) == [2]


def test_huge_test_logits_while_batch_norm_lags_are_not_taken_for_divergence(federation):
    class Lagging(FedAvg):
        def predict(self, model, inputs):
            return model(inputs) * 1e39

    assert federation(strategy=Lagging).run().result.summary["status"] == "finished"
