import random

import pytest
import torch
from torch.nn.functional import cross_entropy

import tailflower
from tailflower_core.engine.replay import Replays
from tailflower_core.engine.stack import Stack


@pytest.fixture
def uneven(federation, images):
    """With batches of 8: a lone sample, short last batches, and one of nine."""

    def make(sizes=(1, 3, 16, 17, 19, 29), **settings):
        sites = {f"s{i}": images([j * j % 5 for j in range(n)], i) for i, n in enumerate(sizes)}
        train = {"batch_size": 8, "epochs": 2, "weight_decay": 1e-3}
        settings = {"model": {"name": "cnn"}, "train": train, "rounds": 2} | settings
        return federation(sites=sites, test=images(range(5)), **settings)

    return make


@pytest.fixture
def used(monkeypatch):
    """Lists the replays that are called, and the number of lanes in each batched training."""
    replayed, lanes, run, descend = [], [], Replays.run, Stack.descend

    def count(self, step, arguments):
        before = len(self._recorded)
        result = run(self, step, arguments)
        replayed.append(before == len(self._recorded) and all(self._recorded.values()))
        return result

    monkeypatch.setattr(Replays, "run", count)
    monkeypatch.setattr(Stack, "descend", lambda *a: lanes.append(len(a[2])) or descend(*a))
    return replayed, lanes


@pytest.mark.parametrize("augment", [False, True])
def test_replayed_steps_have_the_plain_engines_bits(uneven, strategy, used, stored_models, augment):
    settings = {"strategy": strategy, "data": {"augment": augment}, "relabel": {"round": 2}}
    plain = uneven(engine="plain", **settings).run()
    assert used == ([], [])
    assert stored_models(uneven(**settings).run().folder) == stored_models(plain.folder)
    assert sum(used[0]) > len(used[0]) / 2


def test_rdas_noise_is_drawn_anew_in_each_replay(tmp_path, used, stored_models, request):
    config = request.config.rootpath / "examples" / "ratings-federated.yaml"
    plain, batched = (
        tailflower.simulate(
            config, tmp_path / e, changes={"engine": e, "train.rounds": 2, "workers": 1}
        )
        for e in ("plain", "batched")
    )
    assert stored_models(plain.folder) == stored_models(batched.folder)
    assert any(used[0])


@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_batched_clients_agree_with_the_plain_engine(uneven, strategy, used, model):
    settings = {"strategy": strategy, "model": {"name": model}, "data": {"augment": True}}
    plain, batched = (uneven(engine=engine, **settings) for engine in ("plain", "batched"))
    for _ in range(2):  # The second round starts from the sites' own state.
        expected, found = plain.step(), batched.step()
        torch.testing.assert_close(found.updates, expected.updates, atol=1e-4, rtol=0)
        assert found.metrics["loss"] == pytest.approx(expected.metrics["loss"], abs=1e-4)
    for ours, theirs in zip(batched.clients, plain.clients, strict=True):
        torch.testing.assert_close(ours.personal, theirs.personal, atol=1e-4, rtol=0)
    assert used[1] == [6, 6]


def test_a_batched_resnet_agrees_too(uneven):
    plain, batched = (uneven(engine=e, model={"name": "resnet8"}) for e in ("plain", "batched"))
    torch.testing.assert_close(batched.step().model, plain.step().model, atol=1e-4, rtol=0)


def test_a_batched_run_resumes_exactly(uneven, strategy, tmp_path, stored_models):
    settings = {"strategy": strategy, "engine": "batched", "relabel": {"round": 2}}
    with uneven(out=tmp_path, **settings) as first:
        first.step()
    uneven(out=tmp_path, resume=True, **settings).run()
    assert stored_models(tmp_path) == stored_models(uneven(**settings).run().folder)


def test_the_engine_batches_many_small_clients_whatever_the_workers(uneven, used, assert_same_bits):
    sizes = [400, *range(20, 54)]
    alone = uneven(sizes).drop("s3", rounds=[2]).run()
    assert used[1] == [11, 11, 12, 11, 11, 11]
    assert_same_bits(uneven(sizes, workers=2).drop("s3", rounds=[2]).run().model, alone.model)


def test_code_of_ones_own_is_neither_recorded_nor_batched(uneven, used):
    class Tossing(tailflower.FedAvg):
        def loss(self, model, batch, site):
            return random.random() * cross_entropy(model(batch.inputs), batch.targets)

    uneven(strategy=Tossing, engine="batched").step()
    uneven(model={"name": "torch.nn:Flatten"}, engine="batched").step()
    assert used == ([], [])


def test_a_step_that_looks_at_a_value_is_never_replayed():
    replays = Replays()
    results = [replays.run(lambda x: [x if x > 0 else -x], [torch.tensor(v)]) for v in (1, -2, 3)]
    assert results == [[1], [2], [3]]


def test_a_replay_follows_chains_of_views_wherever_its_argument_starts():
    def step(x):
        doubled = x.view(2, 6).T.unsqueeze(0) * 2
        doubled[0].T[:, :3].add_(x.view(4, 3)[1])
        return [doubled.permute(2, 0, 1)[:, 0, 1:].sum(0), x.view(3, 4).T]

    replays = Replays()
    for argument in torch.arange(36.0).split(12):
        torch.testing.assert_close(replays.run(step, [argument]), step(argument), atol=0, rtol=0)
