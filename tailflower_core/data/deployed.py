"""A real federation's data: a site has only its own, and the server at most a test set."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from torch import Tensor

from tailflower_core.config.settings import BUILT_IN_DATA, Config
from tailflower_core.data.federation import SiteData
from tailflower_core.data.own_data import read_with_schema
from tailflower_core.data.partition import hold_out
from tailflower_core.data.samples import Samples
from tailflower_core.data.schema import MismatchError, Schema
from tailflower_core.data.sources import (
    given_schema,
    load_source,
    open_own,
    read_test_set,
    training_and_test,
)
from tailflower_core.errors import InputError
from tailflower_core.randomness import numpy_generator
from tailflower_core.tensor_files import load_tensors, save_tensors

_PARTITION = "partition"


class ServerData(NamedTuple):
    schema: Schema
    test: Samples | None
    notes: list[str]

    def fingerprint(self) -> str:
        test = "" if self.test is None else self.test.fingerprint()
        return hashlib.sha256((self.schema.model_dump_json() + test).encode()).hexdigest()


def read_server_data(config: Config) -> ServerData:
    """The schema is `data.schema`, a built-in set's, or else drafted from `data.test`'s images."""
    data = config.data
    if data.source in BUILT_IN_DATA:
        source = load_source(config)
        return ServerData(source.schema, source.test, [])
    schema = given_schema(config)
    if schema is None and data.test and data.test.is_dir():
        schema = open_own(config, training_and_test(data.test)[1] or data.test).draft_schema(
            None, data.classes
        )
    # A table's scaling is fitted, and may not be fitted on the test set.
    if schema is None or (data.schema_ is None and len(schema.input_shape) != 3):
        raise InputError(
            "data.schema: the server needs to know the classes and the inputs. Draft the file "
            "with `tailflower inspect DATA --schema schema.yaml`, and name it here."
        )
    if data.test is None:
        return ServerData(schema, None, [])
    return ServerData(schema, *read_test_set(data.test, schema))


def read_site_data(
    path: Path, schema: Schema, *, test: Path | None = None, holdout: float = 0.2
) -> tuple[SiteData, list[str]]:
    """A site's data, with notes for its log. Without a test set, a share is held out."""
    if path.suffix == ".safetensors":
        return _load_partition(path, schema), []
    path, own_test = training_and_test(path)
    samples, notes = read_with_schema(path, schema)
    if test := test or own_test:
        held_out, more = read_test_set(test, schema)
        return SiteData(samples, held_out), notes + more
    rows, held = hold_out(samples.labels, holdout, numpy_generator("site holdout"))
    return SiteData(samples.take(rows), samples.take(held)), notes


def save_partition(path: Path, data: SiteData, schema: Schema) -> None:
    """Store one simulated site's share, for `read_site_data` at a real one."""
    tensors: dict[str, Tensor] = {}
    for part, samples in data._asdict().items():
        tensors |= {f"{part}.inputs": samples.fetch(), f"{part}.targets": samples.targets}
        tensors[f"{part}.rows"] = samples.source_rows
    save_tensors(path, _PARTITION, tensors, {"schema": schema.model_dump(mode="json")})


def _load_partition(path: Path, schema: Schema) -> SiteData:
    tensors, facts = load_tensors(path, _PARTITION)
    ours = Schema.parse(facts["schema"], source=str(path))
    if ours.input_shape != schema.input_shape:
        summary = f"its inputs have shape {ours.input_shape}, not {schema.input_shape}"
    elif ours.classes != schema.classes:
        summary = f"its {len(ours.classes)} classes are not the federation's {len(schema.classes)}"
    elif ours != schema:
        summary = "its data is encoded in another way than the federation's"
    else:
        parts = (
            replace(
                Samples.whole(tensors[f"{part}.inputs"], tensors[f"{part}.targets"]),
                origins=tensors[f"{part}.rows"],
            )
            for part in SiteData._fields
        )
        return SiteData(*parts)
    raise MismatchError(f"{path}: {summary}. Make the partition from the server's config.", summary)
