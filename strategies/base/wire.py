"""Everything that travels between the server and a site.

| Message | To the site | Back |
|---|---|---|
| `query.join` | the plan | its sample count; class counts, if it consents |
| `query.survey` | the plan, the round, the global weights | the numbers that a method asks for |
| `train` | the plan, the round, the global weights | trained weights, sample count, loss, scores |
| `evaluate` | the plan, the final weights | scores |

A site that can't answer sends one of the codes below, never the text of an exception.
"""

import io
import math
from collections.abc import Mapping
from enum import IntEnum
from functools import lru_cache
from typing import Any, cast

import numpy as np
import torch
from flwr.app import Array, ArrayRecord, Message
from numpy.lib import format as npy
from numpy.typing import NDArray
from torch import Tensor

from tailflower_core.engine.flat import Weights

JOIN, SURVEY, TRAIN, CLOSE = "query.join", "query.survey", "train", "evaluate"
BROADCAST = "broadcast."
ORDERS, WEIGHTS, METRICS, SCORES = "orders", "weights", "metrics", "scores"

Scores = dict[str, float]


class Code(IntEnum):
    """Flower's own error codes are below 100."""

    FAILED = 100
    REFUSED = 101


def pack(weights: Mapping[str, Tensor]) -> ArrayRecord:
    return ArrayRecord({name: Array(values.numpy(force=True)) for name, values in weights.items()})


def unpack(record: ArrayRecord) -> Weights:
    return {name: torch.from_numpy(view(array).copy()) for name, array in record.items()}


def view(array: Array) -> NDArray[Any]:
    """What `array.numpy()` gives, read-only and with no copy."""
    start = 10 + int.from_bytes(array.data[8:10], "little")
    shape, by_columns, dtype = _npy_header(array.data[:start])
    values = np.frombuffer(array.data, dtype, offset=start)
    return values.reshape(shape, order="F" if by_columns else "C")


@lru_cache(maxsize=64)
def _npy_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    stream = io.BytesIO(header)
    npy.read_magic(stream)
    return npy.read_array_header_1_0(stream)


def scores_in(reply: Message) -> Scores:
    return cast(Scores, dict(reply.content.metric_records.get(SCORES) or {}))


def answer_in(reply: Message) -> Tensor:
    answer = next(iter(reply.content.metric_records[METRICS].values()))
    return torch.tensor(answer, dtype=torch.float64)


def size_of(message: Message) -> int:
    """The bytes of a message's content."""
    records = message.content.values() if message.has_content() else ()
    return sum(record.count_bytes() for record in records)


def describe(message: Message) -> dict[str, Any]:
    """What a message holds: each array's name, type, shape and size, and all other values."""
    if message.has_error():
        return {"error": {"code": message.error.code, "reason": message.error.reason}, "bytes": 0}
    content = message.content
    arrays = {
        f"{record}/{name}": {"dtype": a.dtype, "shape": list(a.shape), "bytes": len(a.data)}
        for record, members in content.array_records.items()
        for name, a in members.items()
    }
    values = {
        f"{record}/{name}": _as_json(value)
        for records in (content.metric_records, content.config_records)
        for record, members in records.items()
        for name, value in members.items()
    }
    return {"arrays": arrays, "values": values, "bytes": size_of(message)}


def _as_json(value: object) -> object:
    if isinstance(value, list):
        return list(map(_as_json, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
