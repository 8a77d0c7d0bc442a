"""The round loop's promises, under random schedules of every kind of fault."""

import contextlib
from typing import get_args

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from tailflower import RunError
from tailflower_core.config.faults import Corruption

ROUNDS, SITES = 6, [f"site-{number}" for number in range(1, 6)]
LOSING = ["drop", "delay", "crash", "stale", "corrupt"]


def stage_random_faults(run, rng):
    """Returns the (site, round, attempt) whose reply must not count, and when each site joins."""
    lost, joins = set(), {rng.choice(SITES): int(rng.integers(1, ROUNDS + 1))}
    for site, round_ in joins.items():
        run.join(str(site), round_)
    run.restart_server(rounds=rng.integers(1, ROUNDS + 1, 2).tolist())
    for site in SITES:
        for round_ in range(1, ROUNDS + 1):
            for attempt in (1, 2):
                where = {"site": site, "rounds": [round_], "attempts": [attempt]}
                if rng.random() < 0.3:
                    kind = str(rng.choice(LOSING))
                    how = (
                        {"how": str(rng.choice(get_args(Corruption)))} if kind == "corrupt" else {}
                    )
                    getattr(run, kind)(**where, **how)
                    lost.add((site, round_, attempt))
                elif rng.random() < 0.3:
                    run.delay(**where, seconds=rng.uniform(0, 1000))
                if rng.random() < 0.2:
                    run.duplicate(**where)
            if rng.random() < 0.2:
                run.restart_client(site, [round_])
    return lost, joins


@pytest.mark.parametrize("seed", range(5))
def test_promises_hold_under_any_schedule(federation, strategy, seed, assert_is_the_aggregate):
    rng = np.random.default_rng(seed)
    designated = int(rng.integers(1, ROUNDS + 1))
    run = federation(
        rounds=ROUNDS,
        clients=len(SITES),
        seed=seed,
        strategy=strategy | {"server_momentum": 0},
        model={"name": "cnn"},
        train={"fraction": float(rng.choice([0.8, 1])), "batch_size": 64},
        policy={"retries": int(rng.integers(0, 3))},
        relabel={"round": designated},
    )
    lost, joins = stage_random_faults(run, rng)
    initial, states = run.model, {}
    while len(run.rounds) < ROUNDS:
        before = run.model
        with contextlib.suppress(RunError):
            number = run.step().number
            stored = load_file(run.folder / "checkpoints" / f"round-{number:06d}.safetensors")
            states[number] = {
                k.split("/")[-1]: float(v) for k, v in stored.items() if "multiplier" in k
            }
            continue
        torch.testing.assert_close(run.restart_server().model, before, atol=0, rtol=0)
    run.run()

    sizes = {client.name: len(client.original_labels) for client in run.clients}
    before = initial
    for played in run.rounds:
        attempt = played.attempts[-1]["attempt"]
        good = [site for site in played.sampled if (site, played.number, attempt) not in lost]
        assert sorted(played.weights) == good
        assert all(joins.get(site, 0) <= played.number for site in played.sampled)
        multipliers = states[played.number]
        assert_is_the_aggregate(strategy["name"], before, played, sizes, multipliers)
        before = played.model

    every_round = list(range(1, ROUNDS + 1))
    assert [played.number for played in run.rounds] == every_round
    assert [line["round"] for line in run.result.metrics] == every_round
    assert [line["round"] for line in run.result.trace if line["applied"]] == every_round

    for client in run.clients:
        trained = [line["round"] for line in client.sent if line["type"] == "train"]
        assert client.relabeled_at == [round_ for round_ in trained if round_ >= designated][:1]
        assert [p.number for p in run.rounds if client.name in p.relabeled] == client.relabeled_at
