"""From a file or a dict, and `--set` changes, to a checked config."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tailflower_core.config.settings import BUILT_IN_DATA, Config, set_key
from tailflower_core.config.yaml_files import parse_yaml, read_mapping
from tailflower_core.data.folders import ARRAYS, TABLES, suffix_of
from tailflower_core.errors import InputError

EMBEDDED_EXAMPLE = Path(__file__).with_name("digits.yaml")

ConfigSource = str | Path | Mapping[str, Any] | Config | None
Changes = Iterable[str] | Mapping[str, Any]


def load_config(source: ConfigSource = None, changes: Changes = ()) -> Config:
    """Read `source` (the embedded example if None) and apply `changes`.

    Changes are `KEY=VALUE` texts or a dict of dotted keys. Paths in a file are relative to that
    file; all others to the working folder.
    """
    where = ""
    if isinstance(source, Config):
        tree = source.model_dump(mode="json")
    elif isinstance(source, Mapping):
        tree = copy.deepcopy(dict(source))
    else:
        path = EMBEDDED_EXAMPLE if source is None else Path(source).expanduser()
        if path.is_dir() or suffix_of(path) in TABLES | ARRAYS:
            raise InputError(
                f"{path} is not a config. To train on it, save this line as run.yaml, and give "
                f"that file: data: {{source: {path}, label: COLUMN}}"
            )
        tree = read_mapping(path)
        _anchor_paths(tree, path.parent)
        where = "" if source is None else str(path)

    pairs = list(changes.items() if isinstance(changes, Mapping) else map(_split, changes))
    for key, value in pairs:
        set_key(tree, key, copy.deepcopy(value))
    data = tree.get("data")
    if isinstance(data, dict) and isinstance(data.get("schema"), str | Path):
        data["schema"] = read_mapping(Path(data["schema"]).expanduser())
    return Config.parse(tree, source=f"{where} with --set" if where and pairs else where)


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Each dotted key at which two config trees differ, with its old and new value."""
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from ((f"{key}.{inner}", a, b) for inner, a, b in differences(before, after))
        elif before != after:
            yield key, before, after


def _split(change: str) -> tuple[str, object]:
    key, equals, value = change.partition("=")
    if not equals or not all(key.strip().split(".")):
        raise InputError(f"--set {change}: write KEY=VALUE, such as train.rounds=20.")
    return key.strip(), parse_yaml(value, f"--set {change}")


def _anchor_paths(tree: dict[str, Any], folder: Path) -> None:
    data = tree.get("data")
    places = [(data, key) for key in ("source", "root", "test", "schema")] + [(tree, "start_from")]
    for section, key in places:
        value = section.get(key) if isinstance(section, dict) else None
        if section and isinstance(value, str) and not (key == "source" and value in BUILT_IN_DATA):
            section[key] = str(folder / Path(value).expanduser())
