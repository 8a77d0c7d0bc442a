"""Which keys of a config mean something to a server whose sites bring their own data."""

from collections.abc import Sequence
from pathlib import Path

from tailflower_core.config.loading import differences, load_config
from tailflower_core.config.settings import BUILT_IN_DATA, Config
from tailflower_core.errors import InputError

_AT_THE_SITES = "each site's site.yaml says where its data is, and how much of it is held out"
SIMULATION_KEYS = {
    "data.source": f"{_AT_THE_SITES}; the server needs data.schema, and may have data.test",
    "data.holdout": _AT_THE_SITES,
    "data.imbalance": "the sites' data is used as it is",
    "partition": "the sites are those that have a kit",
    "faults": "faults are only staged in a simulation",
    "threads": "each site's site.yaml sets its own",
}


def simulation_keys(config: Config) -> list[str]:
    """The keys that are set, but would have no effect. A built-in set gives the test set."""
    changed = differences(Config().model_dump(mode="json"), config.model_dump(mode="json"))
    keys = {key for key, _, value in changed if key != "data.source" or value not in BUILT_IN_DATA}
    return [own for own in SIMULATION_KEYS if any(f"{key}.".startswith(f"{own}.") for key in keys)]


def load_server_config(path: Path, changes: Sequence[str]) -> Config:
    config = load_config(path, changes)
    if keys := simulation_keys(config):
        lines = (f"{path}: {key}: remove it: {SIMULATION_KEYS[key]}." for key in keys)
        raise InputError("\n".join(lines))
    return config
