import errno
import json
import os
import shutil

import numpy as np
import pytest

import tailflower
from tailflower import InputError, RunError


@pytest.mark.parametrize("relabel_round", [1, 2, 3, 4])
def test_a_run_interrupted_after_two_rounds_resumes_bit_for_bit(
    federation, strategy, relabel_round, stored_models
):
    settings = {
        "rounds": 4,
        "clients": 4,
        "strategy": strategy,
        "model": {"name": "cnn"},
        "data": {"augment": True},
        "train": {"fraction": 0.75},
        "relabel": {"round": relabel_round},
    }
    whole = federation(**settings).run()
    with federation(**settings) as broken:
        broken.step()
        broken.step()
    resumed = federation(**settings, out=broken.folder, resume=True).run()
    assert [played.number for played in resumed.rounds] == [3, 4]
    assert stored_models(resumed.folder) == stored_models(whole.folder)
    assert resumed.result.metrics == whole.result.metrics


def test_a_finished_run_can_be_given_more_rounds(federation, strategy, stored_models):
    settings = {"strategy": strategy, "relabel": {"round": 2}}
    with federation(rounds=2, **settings) as short:
        short.run()
    longer = federation(rounds=4, **settings, out=short.folder, resume=True).run()
    whole = federation(rounds=4, **settings).run()
    assert stored_models(longer.folder) == stored_models(whole.folder)


@pytest.mark.parametrize("damage", ["cut", "flipped", "empty"])
@pytest.mark.parametrize("damaged", [[7], [5, 6, 7]])
def test_damaged_checkpoints_fall_back_to_the_last_whole_one(
    federation, stored_models, damage, damaged
):
    settings = {
        "rounds": 7,
        "strategy": "fedloge",
        "relabel": {"round": 3},
        "train": {"fraction": 0.7},
    }
    with federation(**settings) as run:
        expected, metrics = stored_models(run.run().folder), run.result.metrics
    for round_ in damaged:
        path = run.folder / "checkpoints" / f"round-{round_:06d}.safetensors"
        content = path.read_bytes()
        flipped = content[:-9] + bytes([content[-9] ^ 1]) + content[-8:]
        path.write_bytes({"cut": content[:-100], "flipped": flipped, "empty": b""}[damage])
    with (run.folder / "metrics.jsonl").open("a") as log:
        log.write('{"round": 8, "cli')
    resumed = federation(**settings, out=run.folder, resume=True).run()
    assert resumed.rounds[0].number == (7 if damaged == [7] else 3)
    assert "damaged" in resumed.notes[0]
    assert stored_models(run.folder) == expected
    assert resumed.result.metrics == metrics


@pytest.mark.parametrize("writes_before_it_fills", range(0, 24, 2))
def test_a_full_disk_stops_the_run_at_a_resumable_point(
    federation, monkeypatch, stored_models, writes_before_it_fills
):
    settings = {"rounds": 3, "strategy": "fedetf-dr", "relabel": {"round": 2}}
    room = iter(range(writes_before_it_fills))

    def fsync(descriptor):
        if next(room, None) is None:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size - 5)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with federation(**settings) as run, monkeypatch.context() as patch:
        run.step()
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(RunError, match=r"No space left.*resume"):
            run.run()
    resumed, whole = federation(**settings, out=run.folder, resume=True), federation(**settings)
    assert stored_models(resumed.run().folder) == stored_models(whole.run().folder)
    assert resumed.result.metrics == whole.result.metrics


def test_few_checkpoints_are_kept_and_the_one_before_relabeling_is_among_them(federation):
    run = federation(rounds=12, strategy="fedetf-dr", relabel={"round": 5}).run()
    kept = sorted(path.name for path in (run.folder / "checkpoints").iterdir())
    assert kept == [f"round-{round_:06d}.safetensors" for round_ in (4, 10, 11, 12)]
    assert len(list((run.client("site-1").folder / "state").iterdir())) <= 6


def test_resuming_under_a_changed_config_is_refused_with_the_difference(federation):
    with federation(train={"lr": 0.03}) as run:
        run.step()
    before = (run.folder / "config.yaml").read_text()
    with pytest.raises(InputError, match=r"train\.lr was 0\.03, and is now 0\.1"):
        federation(train={"lr": 0.1}, out=run.folder, resume=True)
    with pytest.raises(InputError, match=r"train\.rounds was 3, and is now 2"):
        federation(rounds=2, out=run.folder, resume=True)
    assert (run.folder / "config.yaml").read_text() == before


def test_resuming_follows_moved_data_and_refuses_changed_data(tmp_path, images):
    inputs, labels = images([0, 1, 2] * 20)
    np.savez(tmp_path / "a.npz", x=inputs[:, 0], y=labels)
    config = {"data": {"source": tmp_path / "a.npz"}, "train": {"rounds": 1}, "workers": 1}
    tailflower.simulate(config, tmp_path / "run", quiet=True)
    shutil.move(tmp_path / "a.npz", tmp_path / "b.npz")
    changes = {"data.source": tmp_path / "b.npz", "train.rounds": 2}
    assert tailflower.simulate(out=tmp_path / "run", resume=True, changes=changes).rounds == 2
    inputs[5, 0, 0, 0] ^= 1
    np.savez(tmp_path / "b.npz", x=inputs[:, 0], y=labels)
    with pytest.raises(InputError, match="the data has changed"):
        tailflower.simulate(out=tmp_path / "run", resume=True)


def test_a_folder_is_never_overwritten_or_shared(federation, tmp_path):
    run = federation()
    with pytest.raises(InputError, match="in use by another process"):
        federation(out=run.folder, resume=True)
    with pytest.raises(InputError, match=r"already holds a run.*--resume"):
        federation(out=run.folder)
    (tmp_path / "config.yaml").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        federation(out=tmp_path, resume=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_run_from_a_later_release_is_refused(federation):
    with federation() as run:
        record = json.loads((run.folder / "run.json").read_text())
    (run.folder / "run.json").write_text(json.dumps(record | {"version": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        federation(out=run.folder, resume=True)


@pytest.mark.parametrize("relabel", [None, {"round": 3, "quantile": 0}, {"round": 4}])
def test_an_arm_started_from_another_equals_one_run_from_scratch(
    federation, strategy, stored_models, relabel
):
    settings = {"rounds": 7, "strategy": strategy, "train": {"fraction": 0.7}}
    first = federation(**settings, relabel={"round": 3}).run()
    before = stored_models(first.folder)
    arm = federation(**settings, relabel=relabel, start_from=first.folder).run()
    scratch = federation(**settings, relabel=relabel).run()
    assert arm.rounds[0].number == 3
    assert stored_models(arm.folder) == stored_models(scratch.folder)
    assert arm.result.metrics == scratch.result.metrics
    assert stored_models(first.folder) == before


def test_an_arm_takes_over_the_labels_that_its_parent_had_moved(federation, stored_models):
    settings = {"strategy": "fedloge", "relabel": {"round": 2}}
    first = federation(rounds=4, **settings).run()
    checkpoint = first.folder / "checkpoints" / "round-000003.safetensors"
    arm = federation(rounds=4, **settings, start_from=checkpoint).run()
    assert [played.number for played in arm.rounds] == [4]
    assert arm.client("site-1").relabeled_at == [2]
    assert stored_models(arm.folder) == stored_models(first.folder)


def test_an_arm_that_does_not_fit_its_parent_is_refused(federation):
    first = federation(rounds=6).run()
    with pytest.raises(InputError, match="seed was 0, and is now 1"):
        federation(rounds=6, seed=1, start_from=first.folder)
    with pytest.raises(InputError, match="none are left"):
        federation(rounds=6, train={"lr": 0.001}, start_from=first.folder)
    with pytest.raises(InputError, match="keeps rounds 4, 5, 6"):
        federation(rounds=6, relabel={"round": 2}, start_from=first.folder)


def test_resuming_a_finished_run_asks_no_site_again_and_keeps_their_scores(federation):
    with federation(strategy="fedloge") as run:
        summary = run.run().result.summary
    again = federation(strategy="fedloge", out=run.folder, resume=True).join("site-2", 99).run()
    assert [seen.type for seen in again.messages if seen.type != "query.join"] == []
    assert (again.result.summary, again.now) == (summary, 0)


def test_a_setting_that_a_later_release_added_does_not_block_a_resume(federation):
    with federation() as run:
        run.step()
    record = json.loads((run.folder / "run.json").read_text())
    del record["config"]["strategy"]["server_momentum"], record["config"]["policy"]
    (run.folder / "run.json").write_text(json.dumps(record))
    assert federation(out=run.folder, resume=True).step().number == 2
