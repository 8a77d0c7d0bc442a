import copy
import math

import pytest
import torch
from torch.nn.functional import cross_entropy, normalize

from strategies.base.etf import simplex_etf
from strategies.base.local import SiteFacts
from strategies.base.trained import TrainedModel
from strategies.fedloge import sparsify
from tailflower import Batch, InputError
from tailflower_core.data.samples import Samples
from tailflower_core.randomness import seeded, torch_generator

INPUTS = torch.randn(6, 1, 8, 8, generator=torch_generator(0))
LABELS = torch.tensor([0, 0, 0, 0, 1, 2])


def trained(run, file="model.safetensors"):
    loaded = TrainedModel.load(run.run().folder / file)
    loaded.model.module.eval()
    return loaded, loaded.model.module


def loss_on_the_batch(loaded):
    site = SiteFacts(loaded.method.plan, 1, Samples.whole(INPUTS, LABELS), torch_generator(0))
    return loaded.method.loss(loaded.model.module, Batch(INPUTS, LABELS), site)


@pytest.mark.parametrize(("dimension", "classes"), [(2, 2), (7, 7), (128, 10), (100, 100)])
def test_the_frame_is_a_simplex_etf(dimension, classes):
    frame = simplex_etf(dimension, classes)
    expected = torch.full((classes, classes), -1 / (classes - 1)).fill_diagonal_(1)
    torch.testing.assert_close(frame.T @ frame, expected)
    torch.testing.assert_close(frame.sum(1), torch.zeros(dimension))


def test_fewer_dimensions_than_classes_are_refused_before_a_folder_is_made(federation, tmp_path):
    with pytest.raises(InputError, match=r"strategy\.dimension: 4 .* nearest valid value is 10"):
        federation(strategy={"name": "fedetf", "dimension": 4}, out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["fedetf", "fedetf-dr", "fedloge"])
def test_the_fixed_head_is_never_trained_or_sent_back(federation, name):
    run = federation(strategy=name, train={"weight_decay": 0.01})
    frame = run.model["head.frame"]
    for _ in range(3):
        played = run.step()
        assert torch.equal(played.model["head.frame"], frame)
        assert not any("head.frame" in update for update in played.updates.values())


def test_sse_c_is_sixty_percent_zeros_with_unit_lengths_and_wide_angles():
    with seeded(0):
        frame = sparsify(simplex_etf(128, 10), 0.6, 1.0)
    assert (frame == 0).sum() == 0.6 * 1280
    torch.testing.assert_close(frame.norm(dim=0), torch.ones(10), atol=0.01, rtol=0)
    # No ten directions can be further apart than a simplex, whose cosine is -1/9.
    cosines = normalize(frame, dim=0).T @ normalize(frame, dim=0)
    assert cosines.fill_diagonal_(-1).max() < -1 / 9 + 0.02


def test_fedloge_trains_its_backbone_through_sse_c_alone(federation):
    loaded, module = trained(federation(strategy="fedloge"))
    assert (module.head.frame == 0).float().mean() == pytest.approx(0.6)
    alone = copy.deepcopy(module)
    loss_on_the_batch(loaded).backward()
    cross_entropy(alone.backbone(INPUTS) @ alone.head.frame, LABELS).backward()
    for ours, theirs in zip(module.backbone.parameters(), alone.backbone.parameters(), strict=True):
        assert torch.equal(ours.grad, theirs.grad)
    assert module.global_head.weight.grad.any()
    assert module.personal.weight.grad.any()


@pytest.mark.parametrize("relabel", [None, {"round": 2, "quantile": 0}])
def test_without_moved_labels_fedloge_predicts_with_rows_of_length_1_7(federation, relabel):
    loaded, module = trained(federation(strategy="fedloge", relabel=relabel))
    module.backbone = torch.nn.Identity()
    rows = (loaded.logits(torch.eye(128)) - module.global_head.bias).T
    torch.testing.assert_close(rows.norm(dim=1), torch.full((10,), 1.7))
    torch.testing.assert_close(rows / 1.7, normalize(module.global_head.weight, dim=1))


def test_after_relabeling_fedloge_predicts_with_sse_c(federation):
    loaded, module = trained(federation(strategy="fedloge", relabel={"round": 2}))
    assert torch.equal(loaded.logits(INPUTS), module.backbone(INPUTS) @ module.head.frame)


@pytest.mark.parametrize("name", ["fedloge", "fedetf-dr"])
def test_local_realignment_masks_the_classes_that_a_client_never_held(federation, images, name):
    sites = {"a": images([0] * 50 + [2] * 9), "b": images([1] * 20 + [3] * 20)}
    run = federation(strategy=name, sites=sites, test=images(range(4)), relabel={"round": 2})
    loaded, module = trained(run, "clients/a/personal.safetensors")
    assert torch.equal(module.personal.weight, run.client("a").personal["personal.weight"])
    features, logits = module.backbone(INPUTS), loaded.logits(INPUTS)
    for held in (0, 2):
        psi, phi = module.global_head.weight[held], module.personal.weight[held]
        biases = module.global_head.bias[held] + module.personal.bias[held]
        torch.testing.assert_close(logits[:, held], features @ (psi * phi.norm() + phi) + biases)
    assert (logits[:, [1, 3]] == -math.inf).all()


def test_no_message_holds_the_personal_head(federation):
    run = federation(strategy="fedloge").run()
    head = run.client("site-1").personal["personal.weight"]
    assert not torch.equal(head, run.client("site-2").personal["personal.weight"])
    payloads = [
        array.data
        for seen in run.messages
        for record in seen.message.content.array_records.values()
        for array in record.values()
    ]
    shared = run.rounds[-1].updates["site-1"]["global_head.weight"]
    assert any(shared[0].numpy().tobytes() in payload for payload in payloads)
    assert not any(head[0].numpy().tobytes() in payload for payload in payloads)


def test_fedetf_balances_its_softmax_by_counts_floored_at_one(federation):
    loaded, module = trained(federation(strategy={"name": "fedetf", "personal_cycles": 0}))
    directions = normalize(module.head.projection(module.backbone(INPUTS)), dim=1)
    logits = module.head.temperature * directions @ module.head.frame
    offsets = torch.tensor([math.log(4)] + [0.0] * 9)
    torch.testing.assert_close(loss_on_the_batch(loaded), cross_entropy(logits + offsets, LABELS))
    torch.testing.assert_close(loaded.logits(INPUTS), logits)
    assert module.head.temperature != 1


def test_fedetf_personalisation_fits_the_frame_to_the_client(federation):
    run = federation(strategy={"name": "fedetf", "personal_cycles": 5}, partition={"alpha": 0.2})
    _, personal = trained(run, "clients/site-1/personal.safetensors")
    assert not torch.equal(personal.head.frame, run.model["head.frame"])
    sites = run.result.summary["sites"]
    assert sites["personal"]["accuracy"] > sites["global"]["accuracy"]


def test_dot_regression_weighs_each_class_of_a_batch_equally(federation):
    loaded, _ = trained(federation(strategy="fedetf-dr"))
    cosines = torch.zeros(3, 10)
    cosines[0, 0], cosines[1, 0], cosines[2, 5] = 1.0, 0.5, -1.0
    # B = 3 and K = 2, so e^2 is 3/4 for class 0 and 3/2 for class 5.
    expected = 0.5 * (0.75 * 0 + 0.75 * 0.25 + 1.5 * 4) / 3
    loss = loaded.method.backbone_loss(cosines, torch.tensor([0, 0, 5]))
    assert loss.item() == pytest.approx(expected)
