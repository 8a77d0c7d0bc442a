from pathlib import Path

import pytest

from strategies.base.resolving import resolve_strategy
from tailflower import InputError
from tailflower_core.config.loading import load_config

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ("train.round=5", ["train.round", '"rounds"']),
        ("train.learning_rate=0.1", ["train.learning_rate", "lr"]),
        ("trian.rounds=5", ["trian", '"train"']),
        ("alpha=0.1", ["alpha", '"partition.alpha"']),
        ("train.lr=-1", ["train.lr", "greater than 0"]),
        ("train.lr=.nan", ["train.lr"]),
        ("train.rounds=yes", ["train.rounds", "number"]),
        ("train.fraction=1.5", ["train.fraction", "less than or equal to 1"]),
        ("train=5", ["train", "rounds"]),
        ("partition.clients=0", ["partition.clients", "1"]),
        ("data.imbalance.profile=stepp", ["data.imbalance.profile", '"step"']),
        ("data.imbalance.factor=0.01", ["data.imbalance.factor", "1"]),
        ("model.name=resnet-18", ["model.name", '"resnet18"']),
        ("strategy.name=fedlog", ["strategy.name", '"fedloge"']),
        ("strategy.sparsty=0.5", ["strategy.sparsty", '"sparsity"']),
        ("strategy.name=rda", ["strategy.name", "label-distribution"]),
        ("relabel.round=41", ["relabel.round", "nearest valid round is 40"]),
        ("task=label-distribution", ["relabel", "null"]),
        ("train.rounds", ["KEY=VALUE"]),
        ("train.rounds=[1", ["--set train.rounds"]),
    ],
)
def test_a_wrong_setting_is_refused_with_its_key_and_the_nearest_choice(change, words):
    with pytest.raises(InputError) as refusal:
        resolve_strategy(load_config(None, [change]))
    assert [word for word in words if word not in str(refusal.value)] == []


def test_set_reads_values_as_yaml_and_can_add_or_remove_sections():
    changes = ["train.lr=1e-3", "relabel=null", "faults.dropout=0.3", "partition.alpha=iid"]
    config = load_config(None, [*changes, "strategy=fedetf", "strategy.dimension=12"])
    assert (config.train.lr, config.relabel, config.partition.alpha) == (0.001, None, None)
    assert config.faults.dropout == 0.3
    assert (config.strategy.name, config.strategy.settings) == ("fedetf", {"dimension": 12})


def test_a_config_of_ones_own_takes_nothing_from_the_embedded_example():
    config = load_config({"data": {"source": "digits"}})
    assert (config.relabel, config.data.imbalance, config.partition.alpha) == (None, None, None)


def test_paths_in_a_file_are_relative_to_it_and_others_to_the_working_folder(tmp_path, monkeypatch):
    (tmp_path / "configs").mkdir()
    (tmp_path / "configs/run.yaml").write_text("data: {source: ../rows.csv}")
    monkeypatch.chdir(tmp_path)
    data = load_config("configs/run.yaml", ["data.test=test.csv"]).data
    assert (Path(data.source), data.test) == (tmp_path / "rows.csv", tmp_path / "test.csv")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "run.yaml").write_bytes("seed: 7\r\ndata:\r\n  label: größe\r\n".encode(encoding))
    config = load_config(tmp_path / "run.yaml")
    assert (config.seed, config.data.label) == (7, "größe")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            b"train: {rounds: 5}\nseed: 1\ntrain: {lr: 0.1}\n",
            'line 3: the key "train" stands twice',
        ),
        (b"train:\n\trounds: 5\n", "line 2"),
        (b"", "key: value"),
        (b"data: {label: gr\xf6\xdfe}", "UTF-8"),
        (b"seed: &a [*a, *a]", "aliases"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(tmp_path, content, message):
    (tmp_path / "run.yaml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "run.yaml")


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.yaml")), ids=lambda path: path.name)
def test_every_example_is_valid_and_resolving_it_twice_changes_nothing(path):
    resolved = resolve_strategy(load_config(path))
    assert resolve_strategy(load_config(resolved.model_dump(mode="json"))) == resolved
