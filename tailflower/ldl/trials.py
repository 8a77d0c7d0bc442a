"""Many fits at once, each on one core."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from threading import Thread
from typing import NamedTuple

from sklearn.base import clone

from ildl_local import LabelDistributionEstimator, distribution_metrics
from ildl_local.protocol import Split
from tailflower.ldl.reading import Rows
from tailflower_core.array_types import Mask
from tailflower_core.errors import RunError
from tailflower_core.randomness import derive_seed


@dataclass(frozen=True)
class DataSet:
    name: str
    rows: Rows
    splits: Sequence[Split]
    head: Mask


class Trial(NamedTuple):
    data_set: int
    split: int
    method: str
    estimator: LabelDistributionEstimator


class Outcome(NamedTuple):
    scores: dict[str, float]
    seconds: float
    validation_kl: float | None
    assumption: str | None


def fit(trial: Trial, data: DataSet) -> LabelDistributionEstimator:
    """Each split has its own seed, whichever process fits it."""
    estimator: LabelDistributionEstimator = clone(trial.estimator)
    if (seed := getattr(estimator, "random_state", None)) is not None:
        estimator.set_params(random_state=derive_seed(seed, trial.split) % 2**32)
    train = data.rows.take(data.splits[trial.split].train)
    return estimator.fit(train.features, train.degrees)


def run_trials(
    trials: Sequence[Trial], data_sets: Sequence[DataSet], workers: int
) -> Iterator[Outcome]:
    """The trials' outcomes, in their order."""
    if workers == 1:
        yield from (_run(trial, data_sets) for trial in trials)
        return
    # Forked workers share the data, and need not import torch again.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(min(workers, len(trials)), context, _start_worker, (data_sets,))
    try:
        yield from pool.map(_run, trials)
    except BrokenProcessPool:
        raise RunError(
            "A worker process was killed, perhaps for lack of memory. Try fewer --workers."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


_worker_data: list[DataSet] = []


def _start_worker(data_sets: Sequence[DataSet]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _worker_data[:] = data_sets
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _run(trial: Trial, data_sets: Sequence[DataSet] = _worker_data) -> Outcome:
    data, started = data_sets[trial.data_set], time.perf_counter()
    estimator = fit(trial, data)
    seconds = time.perf_counter() - started
    test = data.rows.take(data.splits[trial.split].test)
    return Outcome(
        distribution_metrics(test.degrees, estimator.predict(test.features), data.head),
        seconds,
        getattr(estimator, "validation_kl_", None),
        getattr(estimator, "assumption_", None),
    )
