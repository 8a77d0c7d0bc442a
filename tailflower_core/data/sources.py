"""From the config's `data` section to a training set, a test set and their schema."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from tailflower_core.config.settings import BUILT_IN_DATA, Config, Data
from tailflower_core.data.builtin import load_built_in
from tailflower_core.data.folders import ARRAYS, suffix_of
from tailflower_core.data.imbalance import long_tail
from tailflower_core.data.own_data import Groups, OwnData, open_data, read_with_schema
from tailflower_core.data.partition import hold_out
from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import Schema
from tailflower_core.data.skew import skew_rows
from tailflower_core.errors import InputError, suggest
from tailflower_core.randomness import numpy_generator


class Source(NamedTuple):
    schema: Schema
    train: Samples
    test: Samples
    owners: Groups | None
    """The sites that the data itself names."""
    notes: list[str]


def load_source(config: Config) -> Source:
    data = config.data
    if data.source is None:
        raise InputError(
            f"data.source: this key is needed. Give a file, a folder, or one of "
            f"{', '.join(BUILT_IN_DATA)}."
        )
    return _built_in(config) if data.source in BUILT_IN_DATA else _own(config)


def open_own(config: Config, path: Path) -> OwnData:
    data = config.data
    label = data.label or (data.schema_.label if data.schema_ else None)
    return open_data(
        path,
        task=config.task,
        label=label,
        ignore=data.ignore,
        keep=data.keep,
        site=config.partition.by,
        image_size=data.image_size,
    )


def given_schema(config: Config) -> Schema | None:
    schema = config.data.schema_
    if schema and schema.task != config.task:
        raise InputError(f"data.schema is for {schema.task}. Set task: {schema.task}.")
    return schema


def split_folders(data: Data) -> tuple[Path, Path | None]:
    """Where the training data and the test data are."""
    path = Path(str(data.source))
    if not path.exists() and path.suffix:
        raise InputError(f"data.source: {path} doesn't exist. Check the path.")
    if not path.exists():
        raise InputError(
            f"data.source: {path} doesn't exist, and is no built-in set. "
            f"{suggest(path.name, BUILT_IN_DATA)}"
        )
    train, test = training_and_test(path)
    return train, data.test or test


def training_and_test(path: Path) -> tuple[Path, Path | None]:
    """A folder may hold `train/` and `test/`, and a file of arrays both sets."""
    if path.is_file() and suffix_of(path) in ARRAYS:
        from tailflower_core.data.array_files import has_test_part

        return path, path if has_test_part(path) else None
    if not (path / "train").is_dir():
        return path, None
    test = (path / "test") if (path / "test").is_dir() else None
    # "train" beside other folders of images is a class, such as a kind of vehicle.
    splits = test or any(entry.is_dir() for entry in (path / "train").iterdir())
    return (path / "train", test) if splits else (path, None)


def read_test_set(path: Path, schema: Schema) -> tuple[Samples, list[str]]:
    """Of a source that holds both sets, the test set; of any other, all."""
    train, test = training_and_test(path)
    return read_with_schema(test or train, schema, part="test" if test == path else "train")


def _built_in(config: Config) -> Source:
    data = config.data
    if config.task != "classification":
        raise InputError(f"data.source: {data.source} has classes. Set task: classification.")
    own_keys = {
        "data.label": data.label,
        "data.ignore": data.ignore,
        "data.keep": data.keep,
        "data.classes": data.classes,
        "data.schema": data.schema_,
        "data.image_size": data.image_size,
        "partition.by": config.partition.by,
    }
    for key, value in own_keys.items():
        if value:
            raise InputError(f"{key}: this is for your own data, not {data.source}. Remove it.")
    train, test, schema = load_built_in(str(data.source), data.root)
    notes: list[str] = []
    if data.test:
        test, notes = read_test_set(data.test, schema)
    if data.imbalance:
        train = train.take(_skew(config, train.targets, notes, by_size=False))
    return Source(schema, train, test, None, notes)


def _own(config: Config) -> Source:
    data = config.data
    train_path, test_path = split_folders(data)
    own, notes = open_own(config, train_path), list[str]()
    rows, held = torch.arange(len(own)), None
    if test_path is None:
        rows, held = hold_out(own.labels, data.holdout, numpy_generator(config.seed, "holdout"))
        if not len(held):
            raise InputError(
                f"{train_path}: no class has two rows, so none can be held out for testing. "
                "Check data.label, or give data.test."
            )
    if data.imbalance:
        targets = own.labels if own.degrees is None else own.degrees
        rows = rows[_skew(config, targets[rows], notes, by_size=True)]
    schema = given_schema(config) or own.draft_schema(rows, data.classes)
    samples = own.encode(schema)
    notes = [*own.notes, *notes]
    if held is not None:
        test = samples.take(held)
    else:
        assert test_path is not None
        test, test_notes = read_test_set(test_path, schema)
        notes += test_notes
    return Source(schema, samples.take(rows), test, own.sites, notes)


def _skew(config: Config, targets: Tensor, notes: list[str], *, by_size: bool) -> Tensor:
    imbalance = config.data.imbalance
    assert imbalance is not None
    if targets.ndim == 2:
        kept = torch.from_numpy(skew_rows(targets.numpy(), imbalance.factor, config.seed))
    else:
        rng = numpy_generator(config.seed, "imbalance")
        kept = long_tail(targets, imbalance.factor, imbalance.profile, rng, by_size=by_size)
    notes.append(f"data.imbalance keeps {len(kept):,} of {len(targets):,} training rows.")
    return kept
