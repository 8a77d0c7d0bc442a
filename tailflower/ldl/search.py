"""The search over RDA's three lambdas. Each split chooses by its own validation rows."""

from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.base import clone

from ildl_local import LabelDistributionEstimator
from tailflower.ldl.tables import write_csv
from tailflower.ldl.trials import Outcome
from tailflower_core.errors import InputError

SEARCHED = "rda-searched"
_LAMBDAS = ("lambda1", "lambda2", "lambda3")


def candidates(
    rda: LabelDistributionEstimator, grid: Sequence[float]
) -> dict[str, LabelDistributionEstimator]:
    """An estimator for each triple from the grid, named by the triple."""
    found = {}
    for triple in product(grid, repeat=3):
        estimator = clone(rda).set_params(**dict(zip(_LAMBDAS, triple, strict=True)))
        estimator.check_settings()
        found[",".join(map(str, triple))] = estimator
    return found


def check_searchable(rda: LabelDistributionEstimator, fewest_rows: int) -> None:
    if not rda.validation_rows or fewest_rows < 5:
        raise InputError(
            "--search chooses by RDA's validation rows, and there are none. It needs "
            "validation_rows above 0, and five training rows."
        )


def choose(tried: Mapping[str, Sequence[Outcome]]) -> list[str]:
    """For each split, the candidate with the lowest KL divergence on its validation rows."""
    names = list(tried)
    errors = [[outcome.validation_kl for outcome in outcomes] for outcomes in tried.values()]
    return [names[best] for best in np.argmin(np.array(errors, float), axis=0)]


def write_search(path: Path, searches: Mapping[str, Mapping[str, Sequence[Outcome]]]) -> None:
    """Every triple's test scores are listed, as in the paper's figure 6; they choose nothing."""
    rows = []
    for data_set, tried in searches.items():
        chosen = choose(tried)
        for name, outcomes in tried.items():
            errors = [(o.validation_kl, o.scores["chebyshev"], o.scores["kl"]) for o in outcomes]
            means = np.array(errors, float).mean(0).tolist()
            rows.append([data_set, *name.split(","), chosen.count(name), *means])
    write_csv(path, ["data", *_LAMBDAS, "times_chosen", "validation_kl", "chebyshev", "kl"], rows)
