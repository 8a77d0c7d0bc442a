"""Each baseline against values worked out by hand."""

import math

import pytest
import torch
from torch.nn.functional import cross_entropy

from strategies.base.local import SiteFacts
from strategies.base.registry import build_method
from strategies.base.resolving import resolve
from strategies.climb import dual_step
from strategies.fednova import local_work
from strategies.fedyoyo import distil, effective_sizes, smooth_sizes
from strategies.moon import contrast
from tailflower import Batch, FedAvg, InputError, Survey, Update, simulate
from tailflower_core.config.loading import load_config
from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import Schema
from tailflower_core.data.views import cut_out
from tailflower_core.plan import Plan
from tailflower_core.randomness import torch_generator

SCHEMA = Schema(classes=("a", "b", "c"), input_shape=(1, 8, 8))
SHARED = "shared.float32"


def method(strategy, schema=SCHEMA, **train):
    config = resolve(load_config({"strategy": strategy, "train": train}), schema)
    return build_method(Plan.of(config, schema))


def site_with(plan, counts, round_=1, **facts):
    labels = torch.arange(3).repeat_interleave(torch.tensor(counts))
    images = torch.randint(256, (len(labels), 1, 8, 8), generator=torch_generator(0)).byte()
    return SiteFacts(plan, round_, Samples.whole(images, labels), torch_generator(0), **facts)


@pytest.mark.parametrize(
    "strategy",
    [{"name": "fedprox", "mu": 0}, {"name": "fednova"}, {"name": "climb", "tolerance": 1e9}],
)
def test_with_equal_sites_and_its_own_term_off_a_method_is_fedavg(federation, images, strategy):
    data = {
        "sites": {n: images([0, 1, c] * 20, c) for c, n in enumerate("xyz")},
        "test": images([0, 1, 2]),
    }
    ours, plain = (
        federation(rounds=7, strategy=s, **data).run().model for s in (strategy, "fedavg")
    )
    torch.testing.assert_close(ours, plain, atol=1e-4, rtol=0)


def test_fedprox_adds_half_mu_times_the_squared_distance():
    fedprox, model = method({"name": "fedprox", "mu": 0.1}), torch.nn.Linear(2, 1, bias=False)
    model.weight.data = torch.tensor([[4.0, 5.0]])
    site = site_with(fedprox.plan, [1, 0, 0], constants={"weight": torch.ones(1, 2)})
    loss = fedprox.loss(model, Batch(torch.ones(1, 2), torch.tensor([0])), site)
    loss.backward()
    assert loss.item() == pytest.approx(1.25)
    assert model.weight.grad.tolist() == [pytest.approx([0.3, 0.4])]


def test_fedprox_holds_a_site_near_the_model_that_it_received(federation):
    def distance(mu):
        run = federation(strategy={"name": "fedprox", "mu": mu})
        before = run.model["head.weight"]
        return (run.step().updates["site-1"]["head.weight"] - before).norm()

    assert distance(10) < distance(0) * 0.7


@pytest.mark.parametrize(
    ("momentum", "pull", "expected"),
    [(0, 0, 3), (0.9, 0, 5.61), (0, 0.1, (1 - 0.9**3) / 0.1), (0.5, 0.1, 6.229)],
)
def test_fednovas_normaliser_for_three_steps(momentum, pull, expected):
    # With both: a = 1.9, then (1.9 + 1.5) * 0.9 + 1 = 4.06, then (4.06 + 1.75) * 0.9 + 1.
    assert local_work(3, momentum, pull) == pytest.approx(expected)


def test_fednova_divides_each_change_by_its_steps_and_leaves_buffers_a_plain_mean():
    def weights(value):
        return {SHARED: torch.tensor([value]), "buffer.float32": torch.tensor([value])}

    fednova = method("fednova", momentum=0, batch_size=10)
    result = fednova.aggregate(weights(0.0), [Update(weights(-1.0), 10), Update(weights(-6.0), 30)])
    # 1 and 3 steps, with shares 1/4 and 3/4.
    assert result[SHARED].item() == pytest.approx(-2.5 * (0.25 * 1 / 1 + 0.75 * 6 / 3))
    assert result["buffer.float32"].item() == pytest.approx(-4.75)


def test_moons_term():
    now, other = torch.tensor([[1.0, 0.0]], requires_grad=True), torch.tensor([[0.0, 2.0]])
    assert contrast(now, now.detach(), other, 0.5).item() == pytest.approx(0.1269, abs=1e-4)
    (term := contrast(now, other, other, 0.5)).backward()
    assert (term.item(), now.grad.tolist()) == (pytest.approx(math.log(2)), [[0, 0]])


def test_moon_starts_without_its_term_and_keeps_the_previous_model_while_a_site_is_away(federation):
    settings = {"model": {"name": "cnn"}}
    run, plain = (federation(strategy={"name": "moon", "mu": mu}, **settings) for mu in (5, 0))
    first = run.drop("site-1", [2]).step()
    torch.testing.assert_close(first.model, plain.step().model, atol=0, rtol=0)
    assert not torch.equal(
        run.step().updates["site-2"]["head.bias"], plain.step().updates["site-2"]["head.bias"]
    )
    kept = run.client("site-1").personal
    for name, sent in first.updates["site-1"].items():
        if name.startswith("backbone."):
            assert torch.equal(kept[name.replace("backbone.", "personal.encoder.", 1)], sent)


@pytest.mark.parametrize(
    ("counts", "margins"), [([16, 1, 0], [0.5, 1, 100]), ([5, 5, 5], [0, 0, 0])]
)
def test_fedlcs_margins(counts, margins):
    fedlc, batch = method("fedlc"), Batch(torch.tensor([[1.0, 2.0, 101.0]]), torch.tensor([0]))
    loss = fedlc.loss(torch.nn.Identity(), batch, site_with(fedlc.plan, counts))
    torch.testing.assert_close(
        loss, cross_entropy(batch.inputs - torch.tensor(margins), batch.targets)
    )


def test_climb_weighs_sites_by_the_losses_from_before_the_last_period():
    assert dual_step({"x": 0, "y": 0}, {"x": 3, "y": 1}, lr=2, tolerance=0.5) == {"x": 0.5, "y": 0}
    climb = method({"name": "climb", "period": 2, "dual_lr": 2, "tolerance": 0.5})
    updates = [Update({SHARED: torch.eye(2)[k]}, 10**k, site) for k, site in enumerate("xy")]
    weights = []
    for climb.round, losses in enumerate([(3, 1), None, (1, 9), None], start=1):
        if losses:
            climb.answers = dict(zip("xy", torch.tensor(losses), strict=True))
        weights.append((2 * climb.aggregate({SHARED: torch.zeros(2)}, updates)[SHARED]).tolist())
    assert weights == [[1, 1], [1, 1], [1.25, 0.75], [1.25, 0.75]]


def test_climb_asks_every_site_for_its_loss_once_a_period(federation):
    run = federation(
        rounds=4, clients=4, strategy={"name": "climb", "period": 3}, train={"fraction": 0.5}
    )
    surveys = [
        played.attempts[-1]["survey"]
        for played in run.drop("site-1", [4], attempts=[1]).run().rounds
    ]
    assert [survey and len(survey["answered"]) for survey in surveys] == [4, None, None, 3]


def test_fedyoyos_effective_sizes():
    def size(features):
        # A second batch of the opposite features puts the class's mean at zero.
        padding = torch.zeros(32 - len(features), 4)
        batch = torch.cat([features, padding])
        labels = torch.tensor([0] * len(features) + [1] * len(padding))
        return effective_sizes(torch.cat([batch, -batch]), labels.repeat(2), 3)[0].item() / 2

    assert size(torch.eye(4)) == pytest.approx(4)
    assert size(torch.ones(4, 4)) == pytest.approx(1)
    assert size(torch.tensor([[1.0, 0, 0, 0], [-1.0, 0, 0, 0]])) == pytest.approx(1e6)
    assert effective_sizes(torch.ones(1, 4), torch.tensor([1]), 3).tolist() == [0, 1, 0]


def test_fedyoyos_server_ignores_spikes():
    first = smooth_sizes(None, torch.tensor([10.0, 30.0, 1e6]))
    assert first.tolist() == [10, 30, 20]
    assert smooth_sizes(first, torch.tensor([20.0, 1e6, 20.0])).tolist() == [11, 30, 20]


def test_fedyoyo_teaches_only_where_the_weak_view_is_right():
    weak, strong = torch.tensor([[math.log(3), 0], [0, 9.0]]), torch.zeros(2, 2)
    expected = 0.75 * math.log(1.5) + 0.25 * math.log(0.5)
    assert distil(weak, strong, torch.tensor([0, 0]), 1).item() == pytest.approx(expected)
    assert distil(weak, strong, torch.tensor([1, 0]), 1).item() == 0
    assert distil(weak, weak, torch.tensor([0, 1]), 1.5).item() == 0


@pytest.mark.parametrize(
    ("prior", "shares"), [("decaying", [0.9, 0.81, 0.729]), ("fixed", [0.9] * 3)]
)
def test_fedyoyos_global_prior_fades_unless_it_is_fixed(prior, shares):
    yoyo = method({"name": "fedyoyo", "prior": prior}, batch_size=2)
    site = site_with(yoyo.plan, [6, 0, 0], broadcast={"prior": torch.tensor([0.0, 0.0, 1.0])})
    assert [site.constants["prior"][2].item() for _ in yoyo.batches(site, 1)] == pytest.approx(
        shares
    )


def test_a_cutout_is_half_the_side_and_clipped_at_the_border():
    cut = (cut_out(torch.ones(500, 1, 32, 32), torch_generator(0)) == 0).sum((1, 2, 3))
    assert cut.max() == 256
    assert 64 <= cut.min() < 128


def test_fedyoyo_refuses_a_table():
    with pytest.raises(InputError, match="distorts images"):
        method("fedyoyo", Schema(classes=("a", "b"), input_shape=(5,)))


def test_logits_of_200_give_a_finite_loss_and_gradient(strategy):
    class Extreme(torch.nn.Module):
        def forward(self, logits):
            return 200 * logits / logits.detach().abs().amax(1, keepdim=True)

    chosen = method(strategy)
    model = chosen.new_model()
    model.module.head = torch.nn.Sequential(model.module.head, Extreme())
    site = site_with(chosen.plan, [9, 1, 0], broadcast={"prior": torch.tensor([0.9, 0.1, 0.0])})
    assert math.isfinite(chosen.train(model, site, epochs=1))
    assert all(array.isfinite().all() for array in model.arrays.values())


def test_server_momentum_carries_parameters_on_and_never_batch_norms_statistics(federation):
    run = federation(strategy={"name": "fedavg", "server_momentum": 0.8}, model={"name": "cnn"})
    start, first, second = run.model, run.step(), run.restart_server().step()

    def mean(name):
        return sum(second.weights[site] * update[name] for site, update in second.updates.items())

    carried = 0.8 * (first.model["head.weight"] - start["head.weight"])
    torch.testing.assert_close(second.model["head.weight"], mean("head.weight") + carried)
    torch.testing.assert_close(
        second.model["backbone.1.running_var"], mean("backbone.1.running_var")
    )


def test_an_impossible_answer_to_a_survey_is_left_out(federation):
    class Asking(FedAvg):
        def survey(self, round_):
            return Survey(everyone=False, size=1)

        def answer(self, model, site):
            return torch.tensor(math.nan if len(site.samples) == smallest else 1.0)

    run = federation(strategy=Asking)
    smallest, name = min((len(client.labels), client.name) for client in run.clients)
    played = run.step()
    assert list(played.attempts[0]["survey"]["left_out"]) == [name]
    assert name in played.weights


@pytest.mark.parametrize("name", ["climb", "fedyoyo"])
def test_surveys_give_the_same_model_over_real_processes(tmp_path, stored_models, name):
    changes = {"strategy": name, "partition.clients": 2, "train.rounds": 3, "relabel.round": 2}
    real, local = (
        simulate(out=tmp_path / runtime, changes=changes | {"workers": 1}, runtime=runtime)
        for runtime in ("processes", "local")
    )
    assert sorted(real.trace[0]["survey"]["answered"]) == ["site-1", "site-2"]
    assert stored_models(real.folder) == stored_models(local.folder)
