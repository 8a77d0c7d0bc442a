import pytest
import torch
from safetensors.torch import load_file

import tailflower
from tailflower import InputError, RunError


@pytest.mark.parametrize(
    ("how", "reason"),
    [
        ("nan", "NaN or infinity"),
        ("inf", "NaN or infinity"),
        ("keys", "wrong keys"),
        ("shape", "has shape"),
        ("dtype", "has dtype int32"),
        ("samples", "sample count is impossible"),
        ("size", "too large"),
    ],
)
def test_a_corrupt_reply_is_left_out_with_its_site_and_reason(
    federation, assert_same_bits, how, reason
):
    run = federation().corrupt("site-2", how=how)
    played = run.step()
    assert list(played.left_out) == ["site-2"]
    assert reason in played.left_out["site-2"]
    assert any("site-2" in note and reason in note for note in run.notes)
    assert_same_bits(played.model, federation().drop("site-2").step().model)


def test_a_slow_reply_counts_until_the_deadline_and_never_after(federation, assert_same_bits):
    run = federation(policy={"deadline": 60})
    run.delay("site-1", [1], seconds=59).delay("site-1", [2], seconds=61)
    assert (run.step().left_out, run.now) == ({}, 59)
    assert (run.step().left_out, run.now) == ({"site-1": "no reply within 60 s"}, 119)
    assert run.step().attempts[0]["ignored"] == ["site-1"]
    assert_same_bits(run.model, federation().drop("site-1", [2]).run().model)


def test_the_order_of_replies_and_a_duplicate_change_nothing(federation, assert_same_bits):
    run = federation().delay("site-1", seconds=9).delay("site-3", seconds=2).duplicate("site-2")
    assert_same_bits(run.run().model, federation().run().model)
    assert run.round(1).attempts[0]["ignored"] == ["site-2"]


def test_a_stale_reply_and_a_crash_are_left_out(federation):
    played = federation(clients=4).stale("site-1").crash("site-2").step()
    assert "stale" in played.left_out["site-1"]
    assert set(played.weights) == {"site-3", "site-4"}


def test_a_round_below_the_quorum_is_tried_again_from_the_same_model(federation, stored_models):
    settings = {"strategy": "fedloge", "relabel": {"round": 2}}
    run = federation(**settings)
    run.drop("site-1", [2], attempts=[1, 2]).crash("site-2", [2], attempts=[1, 2]).run()
    assert [attempt["applied"] for attempt in run.round(2).attempts] == [False, False, True]
    assert stored_models(run.folder) == stored_models(federation(**settings).run().folder)


def test_a_run_that_stays_below_the_quorum_stops_and_can_be_resumed(federation, stored_models):
    settings = {"policy": {"retries": 1}}
    with federation(**settings).drop("site-1", [2]).drop("site-3", [2]) as run:
        kept = run.step().model
        with pytest.raises(RunError, match=r"Round 2 .* quorum is 2 \(missing: site-1, site-3\)"):
            run.run()
    assert [line["applied"] for line in run.result.trace] == [True, False, False]
    assert (run.result.summary["status"], run.result.rounds) == ("failed", 1)
    torch.testing.assert_close(load_file(run.folder / "model.safetensors"), kept, atol=0, rtol=0)
    resumed = federation(**settings, out=run.folder, resume=True).run()
    assert stored_models(resumed.folder) == stored_models(federation().run().folder)


def test_the_last_site_online_is_no_quorum(federation):
    with pytest.raises(RunError, match="missing: site-1, site-2"):
        federation().join("site-1", 3).join("site-2", 3).step()


def test_a_late_joiner_takes_part_from_then_on_and_relabels_at_once(federation):
    run = federation(rounds=4, relabel={"round": 2}).join("site-3", round=3).run()
    assert [len(played.sampled) for played in run.rounds] == [2, 2, 3, 3]
    assert run.client("site-3").relabeled_at == [3]


def test_divergence_stops_the_run_and_keeps_the_last_good_model(federation):
    run = federation(rounds=5, relabel={"round": 3, "quantile": 0, "lr_scale": 1e6})
    with pytest.raises(RunError, match=r"diverged in round 3.*model of round 2.*train\.lr"):
        run.run()
    saved = load_file(run.folder / "model.safetensors")
    torch.testing.assert_close(saved, run.round(2).model, atol=0, rtol=0)
    assert run.result.test["accuracy"] == run.round(2).metrics["test"]["accuracy"]


def test_sampling_is_seeded_fair_and_by_name(federation):
    def cohorts(seed):
        run = federation(
            rounds=30, clients=10, seed=seed, train={"fraction": 0.3}, model={"name": "linear"}
        )
        return [played.sampled for played in run.run().rounds]

    first = cohorts(0)
    assert first == cohorts(0) != cohorts(1)
    assert {len(cohort) for cohort in first} == {3}
    assert len({site for cohort in first for site in cohort}) == 10


def test_faults_from_the_config_are_staged_at_their_rate_and_traced(tmp_path):
    changes = {
        "faults.dropout": 0.3,
        "partition.clients": 20,
        "partition.alpha": None,
        "workers": 1,
    }
    result = tailflower.simulate(out=tmp_path, changes=changes | {"strategy": "fedavg"}, quiet=True)
    lost = sum(len(line["left_out"]) for line in result.trace)
    assert lost / sum(len(line["sampled"]) for line in result.trace) == pytest.approx(0.3, abs=0.05)
    assert [line["round"] for line in result.trace if line["applied"]] == list(range(1, 41))


def test_a_fault_that_cannot_happen_is_refused(federation):
    with pytest.raises(InputError, match="round 9 is past the end"):
        federation().drop("site-2", rounds=9)
    with pytest.raises(InputError, match='Did you mean "site-2"'):
        federation().drop("site_2")


def test_a_site_lists_all_that_it_sent(federation):
    run = federation(rounds=2).run()
    seen = [m for m in run.messages if m.site == "site-1" and m.is_reply]
    listed = run.client("site-1").sent
    assert [line["type"] for line in listed] == ["query.join", "train", "train", "evaluate"]
    assert [
        {key: line[key] for key in m.contents} for line, m in zip(listed, seen, strict=True)
    ] == [m.contents for m in seen]
    parameters = 64 * 256 + 256 + 256 * 128 + 128 + 128 * 10 + 10
    assert listed[1]["arrays"]["weights/shared.float32"]["shape"] == [parameters]


class WithMomentum(tailflower.FedAvg):
    def __init__(self, plan):
        super().__init__(plan)
        self.velocity = {}

    def aggregate(self, current, updates):
        mean = super().aggregate(current, updates)
        for name in mean:
            self.velocity[name] = 0.5 * self.velocity.get(name, 0) + mean[name] - current[name]
        return {name: current[name] + self.velocity[name] for name in mean}

    def state_dict(self):
        return self.velocity

    def load_state_dict(self, state):
        self.velocity = state


def test_ones_own_strategy_keeps_its_state_through_restarts_and_retries(
    federation, assert_same_bits
):
    calm = federation(rounds=4, strategy=WithMomentum).run()
    rough = federation(rounds=4, strategy=WithMomentum).restart_server(rounds=[3])
    rough.drop("site-1", [2], attempts=[1]).drop("site-2", [2], attempts=[1])
    rough.step()
    assert_same_bits(rough.restart_server().run().model, calm.model)
    assert not torch.equal(calm.model["head.bias"], federation(rounds=4).run().model["head.bias"])


def test_a_sites_name_gives_a_readable_folder_inside_the_run(federation, images):
    inputs, _ = images([0, 1])
    sites = dict.fromkeys(["köln", "../up", "a/b", "a%2Fb"], (inputs, ["cat", "dog"]))
    run = federation(rounds=1, sites=sites, test=(inputs, ["dog", "cat"])).run()
    folders = {path.name for path in (run.folder / "clients").iterdir()}
    assert folders == {"köln", "%2E.%2Fup", "a%2Fb", "a%252Fb"}
    assert tailflower.Result(str(run.folder)).summary["classes"] == ["cat", "dog"]


def test_the_model_of_a_run_that_stopped_says_so_and_an_untrained_one_is_refused(federation):
    for round_ in (1, 3):
        run = federation().drop("site-1", [round_]).drop("site-2", [round_])
        with pytest.raises(RunError):
            run.run()
        if round_ == 1:
            with pytest.raises(InputError, match="untrained"):
                tailflower.load(run.folder)
    assert "round 2 of 3" in tailflower.load(run.folder).notes[0]
