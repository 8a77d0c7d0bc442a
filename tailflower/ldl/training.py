"""`tailflower ldl train`: fit one estimator, score it, and save it."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from ildl_local import LabelDistributionEstimator, distribution_metrics, save_estimator
from ildl_local.metrics import label_scores
from ildl_local.storage import plain_settings
from tailflower.display.terminal import show_table
from tailflower.ldl.output import claimed, say
from tailflower.ldl.reading import Columns, Rows, Source
from tailflower.ldl.tables import TITLES
from tailflower.report import write_report
from tailflower_core.data.skew import head_labels, imbalance_factor
from tailflower_core.errors import InputError
from tailflower_core.files import write_json
from tailflower_core.randomness import numpy_generator
from tailflower_core.tensor_files import FORMAT_VERSION
from tailflower_core.text import listing


def train(
    data: Path,
    out: Path,
    estimator: LabelDistributionEstimator,
    *,
    columns: Columns,
    test: Path | None,
    holdout: float,
    seed: int,
) -> None:
    """The saved model learns from every row. Without test rows, a second fit gives the scores."""
    if not 0 <= holdout < 1:
        raise InputError(f"--holdout {holdout:g}: give a share from 0 to below 1, such as 0.2.")
    config = {
        "task": "label-distribution",
        "seed": seed,
        "data": {"source": str(data.resolve()), "test": test and str(test.resolve())}
        | {"holdout": holdout, **columns.model_dump(mode="json")},
        "method": {"name": estimator.name, **plain_settings(estimator)},
    }
    with claimed(out, config):
        source = Source(data, columns, test)
        schema = source.schema()
        rows = source.rows(schema)
        test_rows = source.test_rows(schema) if source.test_path else None
        factor = imbalance_factor(rows.degrees)
        say(
            *source.notes,
            f"{len(rows):,} rows, {rows.features.shape[1]:,} features, {len(schema.classes)} "
            f"labels; imbalance factor {factor:.3g}.",
        )

        started = time.perf_counter()
        estimator.fit(rows.features, rows.degrees)
        summary: dict[str, Any] = {
            "version": FORMAT_VERSION,
            "task": "label-distribution",
            "method": estimator.name,
            "seconds": round(time.perf_counter() - started, 2),
            "classes": list(schema.classes),
            "train_rows": len(rows),
            "degree_totals": rows.degrees.sum(0).tolist(),
            "imbalance_factor": factor,
            "population": _tell_population(estimator, schema.classes),
        }
        if test_rows:
            summary |= _score(estimator, rows, test_rows, "test")
        else:
            summary |= _score_by_holdout(estimator, source, holdout, seed)
        save_estimator(
            estimator, out / "model.safetensors", {"schema": schema.model_dump(mode="json")}
        )
        write_json(out / "summary.json", summary)
    write_report(out)
    _show_scores(summary)
    say(f"Saved in {out}. Use it with: tailflower predict {out} DATA --out predictions.csv")
    if (kept := getattr(estimator, "landmarks_", None)) is not None:
        say(f"The model holds the features of {len(kept):,} training rows. Guard it as the data.")


def _tell_population(
    estimator: LabelDistributionEstimator, labels: tuple[str, ...]
) -> dict[str, Any] | None:
    if not hasattr(estimator, "population_"):
        return None
    shares = dict(zip(labels, estimator.population_.tolist(), strict=True))
    written = listing([f"{name} {share:.3f}" for name, share in shares.items()])
    say(f"Population: {estimator.assumption_}", f"  Its mean degrees: {written}.")
    if estimator.population == "auto":
        say("  If that is wrong, give --population training, balanced, or a share for each label.")
    return {
        "assumption": estimator.assumption_,
        "mean": shares,
        "corrected": not np.allclose(estimator.population_, estimator.mean_),
    }


def _score_by_holdout(
    estimator: LabelDistributionEstimator, source: Source, holdout: float, seed: int
) -> dict[str, Any]:
    count = min(round(holdout * len(source)), len(source) - 2)
    if not count:
        return {"scored_on": None, "test_rows": 0, "test": {}}
    held, rest = map(np.sort, np.split(numpy_generator(seed).permutation(len(source)), [count]))
    rows = source.rows(source.schema(rest))
    fitted = clone(estimator).fit(rows.features[rest], rows.degrees[rest])
    return _score(fitted, rows.take(rest), rows.take(held), "holdout")


def _score(
    estimator: LabelDistributionEstimator, train: Rows, test: Rows, scored_on: str
) -> dict[str, Any]:
    head = head_labels(train.degrees.sum(0))

    def scores(predicted: Any) -> dict[str, float]:
        return distribution_metrics(
            test.degrees, np.broadcast_to(predicted, test.degrees.shape), head
        )

    predicted = estimator.predict(test.features)
    return {
        "scored_on": scored_on,
        "test_rows": len(test),
        "test": scores(predicted) | label_scores(test.degrees, predicted),
        "constants": {
            "uniform": scores(1 / len(head)),
            "training mean": scores(train.degrees.mean(0)),
        },
    }


def _show_scores(summary: dict[str, Any]) -> None:
    if not summary["test"]:
        say("No rows were held out, so there are no scores.")
        return
    held_out = summary["scored_on"] == "holdout"
    say(
        "",
        f"Scores on {summary['test_rows']:,} held-out rows, of a second fit without them:"
        if held_out
        else f"Scores on {summary['test_rows']:,} test rows:",
    )
    scored = {summary["method"]: summary["test"], **summary["constants"]}
    has_head = "euclidean_head" in summary["test"]
    lines = [
        [title, *(f"{scores[name]:.4f}" for scores in scored.values())]
        for name, title in TITLES.items()
        if name in summary["test"] and (name != "euclidean_tail" or has_head)
    ]
    show_table(["", *scored], lines)
    if held_out and (summary["population"] or {}).get("corrected"):
        say(
            "Held-out rows share the training rows' skew, so these scores do not measure the model "
            "on its population. Give --test rows from that population."
        )
