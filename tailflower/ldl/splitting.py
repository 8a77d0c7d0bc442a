"""From a file to the splits that a benchmark runs on."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ildl_local.protocol import SamplingRule, Split, split_distributions
from tailflower.ldl.options import parse_rule, rule_named
from tailflower.ldl.reading import Columns, Rows, Source
from tailflower.ldl.trials import DataSet
from tailflower_core.array_types import Floats, Indices
from tailflower_core.config.section import Section
from tailflower_core.data.skew import head_labels, imbalance_factor, skew_rows
from tailflower_core.errors import InputError
from tailflower_core.text import listing


class Protocol(Section):
    """With neither a rule nor a factor, a file named for one of the paper's sets gets its rule."""

    rule: str | None = None
    imbalance: float | None = None
    folds: int = 10
    seed: int = 0


def prepare(
    path: Path, name: str, columns: Columns, protocol: Protocol
) -> tuple[DataSet, list[str]]:
    """The data set, and lines that say how it was read and split."""
    if protocol.rule is not None and protocol.imbalance is not None:
        raise InputError("--rule and --imbalance are two ways to skew the rows. Give one.")
    source = Source(path, columns)
    # Unclipped, the encoding is a linear map that each estimator's own scaling undoes.
    schema = source.schema().model_copy(update={"clip": None})
    rows = source.rows(schema)
    keep, how = _skewing(protocol, None if source.test_path else rule_named(path.stem))
    try:
        if source.test_path:
            test = source.test_rows(schema)
            train = np.arange(len(rows)) if keep is None else keep(rows.degrees)
            splits = [Split(train, len(rows) + np.arange(len(test)))] * protocol.folds
            rows = Rows(
                np.concatenate([rows.features, test.features]),
                np.concatenate([rows.degrees, test.degrees]),
            )
            kind = "seeds on its own training and test rows"
        else:
            splits = split_distributions(rows.degrees, keep, protocol.folds, protocol.seed)
            kind = "folds"
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if min(len(split.train) for split in splits) < 2:
        raise InputError(f"{path}: a split has one training row. Add rows, or skew them less.")

    totals = np.mean([rows.degrees[split.train].sum(0) for split in splits], axis=0)
    head = head_labels(totals)
    head_names = [label for label, is_head in zip(schema.classes, head, strict=True) if is_head]
    line = (
        f"{len(splits)} {kind}; training rows {how}: about "
        f"{np.mean([len(split.train) for split in splits]):,.0f}, with imbalance factor "
        f"{imbalance_factor([totals]):.3g}. Head labels: {listing(head_names) or 'none'}."
    )
    return DataSet(name, rows, splits, head), [f"{name}: {text}" for text in (*source.notes, line)]


def _skewing(
    protocol: Protocol, usual: SamplingRule | None
) -> tuple[Callable[[Floats], Indices] | None, str]:
    if protocol.imbalance is not None:
        return partial(skew_rows, factor=protocol.imbalance, seed=protocol.seed), "thinned"
    if rule := usual if protocol.rule is None else parse_rule(protocol.rule):
        return rule.__call__, f"kept by the rule {','.join(f'{number:g}' for number in rule)}"
    return None, "as they are" + ("" if protocol.rule else " (--imbalance or --rule skews them)")
