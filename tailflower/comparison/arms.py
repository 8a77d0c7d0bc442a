"""From `--vary` and `--seeds` to the arms of a comparison, each with a checked config."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import yaml

from tailflower_core.config.loading import Changes, ConfigSource, load_config
from tailflower_core.config.section import Section
from tailflower_core.config.settings import Config
from tailflower_core.config.yaml_files import parse_yaml
from tailflower_core.errors import InputError
from tailflower_core.text import printable

MOST_RUNS = 2000

Vary = Iterable[str] | Mapping[str, Iterable[Any]]

_NOT_VARIED = {
    "seed": "give the seeds with --seeds",
    "task": "two tasks have no score in common. Make a comparison for each",
    "workers": "it changes no result. Use --set for the number of runs at a time",
}


class Arm(Section):
    values: dict[str, str]
    """As YAML, by varied key. Empty for a key whose section this arm turns off."""
    config: Config

    @property
    def name(self) -> str:
        return _name(self.values)

    @property
    def folder(self) -> str:
        """The same however the keys are ordered and the values spaced."""
        values = {key: parse_yaml(self.values[key], key) for key in sorted(self.values)}
        identity = json.dumps(values, sort_keys=True, default=str)
        words = re.findall(r"[\w.]+", json.dumps([*values.values()], sort_keys=True, default=str))
        stem = "-".join(words)[:60].lstrip(".")
        return f"{stem}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}"


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"The arm {name} is wrong:\n{error}") from None


def read_seeds(seeds: str | Iterable[int]) -> list[int]:
    parts = seeds.split(",") if isinstance(seeds, str) else itertools.islice(seeds, MOST_RUNS + 1)
    texts = [str(part).strip() for part in parts]
    if not texts or not all(re.fullmatch(r"[0-9]{1,18}", text) for text in texts):
        raise InputError("--seeds: give whole numbers from 0 up, with commas, such as 0,1,2.")
    numbers = [int(text) for text in texts]
    if len(set(numbers)) < len(numbers):
        raise InputError("--seeds: a seed stands twice, and would count twice. Remove one.")
    return numbers


def check_size(arms: int, seeds: int) -> None:
    if arms * seeds > MOST_RUNS:
        raise InputError(
            f"That makes {arms * seeds:,} runs, and a comparison has at most {MOST_RUNS:,}. "
            "Give fewer values or seeds."
        )


def change_texts(changes: Changes) -> list[str]:
    if isinstance(changes, Mapping):
        return [f"{key}={_as_yaml(value)}" for key, value in changes.items()]
    return list(changes)


def key_of(change: str) -> str:
    return change.partition("=")[0].strip()


def make_arms(source: ConfigSource, vary: Vary, changes: Sequence[str]) -> list[Arm]:
    """The product of the values, with the last key changing fastest."""
    choices = _choices(vary)
    if twice := choices.keys() & map(key_of, changes):
        raise InputError(f"{min(twice)} is in both --set and --vary. Remove one of the two.")
    check_size(math.prod(map(len, choices.values())), 1)
    # A varied section replaces the config's, so what --set says inside it must come afterwards.
    inner = [change for change in changes if _is_inside(key_of(change), choices)]
    outer = [change for change in changes if change not in inner]
    arms: dict[tuple[str, ...], Arm] = {}
    for chosen in itertools.product(*choices.values()):
        values = dict(zip(choices, chosen, strict=True))
        off = [key for key, text in values.items() if parse_yaml(text, key) is None]
        values = {key: "" if _is_inside(key, off) else text for key, text in values.items()}
        own = [*(f"{key}={text}" for key, text in values.items()), *inner]
        own = [change for change in own if not _is_inside(key_of(change), off)]
        own.sort(key=lambda change: key_of(change).count("."))
        with blamed_on(_name(values)):
            config = load_config(source, [*outer, *own])
        arms[tuple(values.values())] = Arm(values=values, config=config)
    return list(arms.values())


def _choices(vary: Vary) -> dict[str, list[str]]:
    if isinstance(vary, Mapping):
        vary = [
            f"{key}={values if isinstance(values, str) else ','.join(map(_as_yaml, values))}"
            for key, values in vary.items()
        ]
    choices: dict[str, list[str]] = {}
    for option in [vary] if isinstance(vary, str) else vary:
        key, listed = key_of(option), f"[{option.partition('=')[2]}]"
        where = printable(f"--vary {option:.200}")
        values = parse_yaml(listed, where)
        if not values or not isinstance(values, list) or not all(key.split(".")):
            raise InputError(f"{where}: write KEY=A,B, such as strategy=fedavg,fedloge.")
        if key in _NOT_VARIED:
            raise InputError(f"{where}: {_NOT_VARIED[key]}.")
        if key in choices:
            raise InputError(f"{where}: {key} is varied twice. List its values in one --vary.")
        nodes = next(yaml.compose_all(listed, yaml.SafeLoader)).value
        choices[key] = [listed[node.start_mark.index : node.end_mark.index] for node in nodes]
        if len(set(choices[key])) < len(nodes):
            raise InputError(f"{where}: a value stands twice. Remove one.")
    if not choices:
        raise InputError(
            "--vary: what is to be compared? Add one, such as strategy=fedavg,fedloge."
        )
    return choices


def _as_yaml(value: object) -> str:
    plain = json.loads(json.dumps([value], default=str))
    style: dict[str, Any] = {"width": math.inf, "allow_unicode": True, "sort_keys": False}
    return str(yaml.safe_dump(plain, default_flow_style=True, **style)).strip()[1:-1]


def _is_inside(key: str, sections: Iterable[str]) -> bool:
    return any(key.startswith(f"{section}.") for section in sections)


def _name(values: Mapping[str, str]) -> str:
    return printable(" ".join(f"{key}={text}" for key, text in values.items() if text))
