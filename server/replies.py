"""Checks on what sites send. Each gives the reason for leaving a reply out, or None."""

import math
import re
from collections.abc import Mapping
from tokenize import TokenError

from flwr.app import ArrayRecord, Message
from torch import Tensor

from strategies.base import wire
from strategies.base.method import Survey
from tailflower_core.engine.flat import role_of
from tailflower_core.text import printable

DIVERGED = "its training diverged"
MAX_SAMPLES = 10**9
MAX_LOSS = 1e6
MAX_PARAMETER = 1e9
_SPARE_BYTES = 2**16
_SCORE_NAME = re.compile(r"(global|personal)\.[a-z_]{1,32}")


def failure(reply: Message | None, deadline: float) -> str | None:
    if reply is None:
        return f"no reply within {deadline:g} s"
    if reply.has_error():
        return printable(reply.error.reason or f"error {reply.error.code}")[:500].rstrip(".")
    return None


def join_problem(reply: Message, classes: int) -> str | None:
    metrics = reply.content.metric_records.get(wire.METRICS)
    samples = metrics.get("samples") if metrics else None
    if metrics is None or not isinstance(samples, int) or not 0 <= samples <= MAX_SAMPLES:
        return f"its sample count is impossible ({samples!r:.40})"
    counts = metrics.get("class_counts", [samples] + [0] * (classes - 1))
    whole = isinstance(counts, list) and all(isinstance(n, int) and n >= 0 for n in counts)
    if not (
        isinstance(counts, list) and whole and len(counts) == classes and sum(counts) == samples
    ):
        return "its class counts are impossible"
    return None


def scores_problem(reply: Message) -> str | None:
    scores = reply.content.metric_records.get(wire.SCORES)
    if scores and (len(scores) > 64 or not all(map(_SCORE_NAME.fullmatch, scores))):
        return "its scores have the wrong names"
    if scores and not all(isinstance(v, int | float) and abs(v) < 1e30 for v in scores.values()):
        return "its scores are not finite numbers"
    return None


def answer_problem(reply: Message, survey: Survey) -> str | None:
    metrics = reply.content.metric_records.get(wire.METRICS)
    answer, least = next(iter((metrics or {}).values()), None), -1e15 if survey.signed else 0
    if not (
        isinstance(answer, list)
        and len(answer) == survey.size
        and all(least <= value < 1e15 for value in answer)
    ):
        return f"its answer is not {survey.size} finite numbers{' of 0 or more' * (not least)}"
    return None


def update_problem(
    reply: Message, expected: Mapping[str, Tensor], samples: int, round_: int
) -> str | None:
    limit = sum(array.nbytes for array in expected.values()) + _SPARE_BYTES
    if (size := wire.size_of(reply)) > limit:
        return f"its reply is too large ({size:,} bytes; at most {limit:,})"
    metrics = reply.content.metric_records.get(wire.METRICS)
    arrays = reply.content.array_records.get(wire.WEIGHTS)
    if metrics is None or arrays is None:
        return "its reply lacks the weights or the metrics"
    if metrics.get("round") != round_:
        return f"its reply is stale (for round {metrics.get('round')!r:.40})"
    if not isinstance(count := metrics.get("samples"), int) or count != samples:
        return f"its sample count is impossible ({count!r:.40}; it joined with {samples})"
    if problem := _array_problem(arrays, expected):
        return problem
    if not isinstance(loss := metrics.get("loss"), int | float) or not abs(loss) <= MAX_LOSS:
        return f"{DIVERGED} (loss {loss!r:.12})"
    return scores_problem(reply)


def _array_problem(arrays: ArrayRecord, expected: Mapping[str, Tensor]) -> str | None:
    if set(arrays) != set(expected):
        return f"its arrays have the wrong keys ({printable(', '.join(arrays))[:200]})"
    for name, model in expected.items():
        wanted = model.numpy()
        try:
            values = wire.view(arrays[name])
        except (ValueError, TypeError, OverflowError, TokenError):
            return f"its array {name} can't be read"
        if values.dtype != wanted.dtype:
            return f"its array {name} has dtype {values.dtype!s:.40}, not {wanted.dtype}"
        if values.shape != wanted.shape:
            return f"its array {name} has shape {values.shape}, not {wanted.shape}"
        if values.dtype.kind == "f" and values.size:
            largest = max(abs(float(values.min())), abs(float(values.max())))
            if not math.isfinite(largest):
                return f"{DIVERGED} (NaN or infinity in {name})"
            if largest > MAX_PARAMETER and role_of(name) == "shared":
                return f"{DIVERGED} (a weight of {largest:.1e})"
    return None
