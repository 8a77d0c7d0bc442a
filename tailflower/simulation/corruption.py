"""The ways in which a staged fault spoils a reply."""

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict

from strategies.base import wire
from tailflower_core.config.faults import Corruption


def corrupted(reply: Message, how: Corruption) -> RecordDict:
    arrays = {k: array.numpy() for k, array in reply.content.array_records[wire.WEIGHTS].items()}
    metrics = MetricRecord(dict(reply.content.metric_records[wire.METRICS]))
    name = next(name for name in arrays if name.startswith("shared."))
    match how:
        case "nan":
            arrays[name][-1] = np.nan
        case "inf":
            arrays[name][0] = -np.inf
        case "keys":
            arrays["other"] = arrays.pop(name)
        case "shape":
            arrays[name] = arrays[name][:-1]
        case "dtype":
            arrays[name] = arrays[name].view(f"int{8 * arrays[name].itemsize}")
        case "samples":
            metrics["samples"] = 10**12
        case "size":
            arrays["padding"] = np.zeros(2**17, np.uint8)
    weights = ArrayRecord({name: Array(values) for name, values in arrays.items()})
    return RecordDict({wire.WEIGHTS: weights, wire.METRICS: metrics})


def stale(reply: Message, round_: int) -> RecordDict:
    """The reply, as an answer to the round before."""
    metrics = MetricRecord({**reply.content.metric_records[wire.METRICS], "round": round_ - 1})
    return RecordDict({wire.WEIGHTS: reply.content[wire.WEIGHTS], wire.METRICS: metrics})
