"""`tailflower ldl benchmark`: every method on every split, then the paper's tables."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import track

from ildl_local import RDA, LabelDistributionEstimator
from ildl_local.storage import plain_settings
from tailflower.ldl import search, tables
from tailflower.ldl.comparison import Comparison
from tailflower.ldl.output import claimed, say
from tailflower.ldl.reading import Columns
from tailflower.ldl.splitting import Protocol, prepare
from tailflower.ldl.trials import DataSet, Outcome, Trial, fit, run_trials
from tailflower_core.errors import InputError

Estimators = Mapping[str, LabelDistributionEstimator]
Outcomes = dict[str, dict[str, list[Outcome]]]
"""By data set, method and split."""


def benchmark(
    paths: Sequence[Path],
    out: Path,
    estimators: Estimators,
    *,
    columns: Columns,
    protocol: Protocol,
    lambdas: Sequence[float],
    plot: bool,
    workers: int,
) -> None:
    """With `lambdas`, RDA is also searched over that grid. The plot is of RDA, if it is run."""
    rda = estimators.get("rda")
    if lambdas and rda is None:
        raise InputError("--search is over the lambdas of rda. Add rda to --methods.")
    candidates = search.candidates(rda, lambdas) if rda is not None else {}
    config = {
        "data": [str(path.resolve()) for path in paths],
        **columns.model_dump(mode="json"),
        **protocol.model_dump(),
        "methods": {name: plain_settings(estimator) for name, estimator in estimators.items()},
        "lambdas": list(lambdas),
    }
    with claimed(out, config):
        data_sets, notes = [], []
        for path, name in zip(paths, _names(paths), strict=True):
            data, lines = prepare(path, name, columns, protocol)
            if rda is not None and candidates:
                search.check_searchable(rda, min(len(split.train) for split in data.splits))
            data_sets.append(data)
            notes += lines
            say(*lines)

        outcomes = _run(data_sets, {**estimators, **candidates}, workers)
        if candidates:
            _keep_chosen(outcomes, list(candidates), out)
        assumptions = _assumptions(outcomes)
        _write_scores(out / "scores.csv", outcomes)
        scores = {
            name: {method: [run.scores for run in runs] for method, runs in by_method.items()}
            for name, by_method in outcomes.items()
        }
        comparison = Comparison(scores, "rda" if rda is not None else next(iter(estimators)))
        tables.write_tables(out, comparison, [*notes, *assumptions])
        say(*assumptions, "")
        shown = (tables.metric_table(comparison, metric) for metric in ("chebyshev", "kl"))
        print(*shown, tables.legend(comparison), sep="\n")
        if plot and rda is not None:
            _plot(out, rda, data_sets)
    say(f"All tables are in {out / 'tables.md'}, with CSV files beside it.")


def _names(paths: Sequence[Path]) -> list[str]:
    """The files' stems, numbered if two are the same."""
    stems = [path.resolve().stem for path in paths]
    if len({stem.casefold() for stem in stems}) == len(stems):
        return stems
    return [f"{number}-{stem}" for number, stem in enumerate(stems, start=1)]


def _run(data_sets: Sequence[DataSet], estimators: Estimators, workers: int) -> Outcomes:
    trials = [
        Trial(index, split, method, estimator)
        for index, data in enumerate(data_sets)
        for method, estimator in estimators.items()
        for split in range(len(data.splits))
    ]
    outcomes: Outcomes = {data.name: {method: [] for method in estimators} for data in data_sets}
    console = Console(stderr=True)
    finished = track(
        run_trials(trials, data_sets, workers),
        "Fitting",
        total=len(trials),
        console=console,
        transient=True,
        auto_refresh=False,  # No thread may be running when the workers are forked.
        disable=not console.is_terminal,
    )
    for trial, outcome in zip(trials, finished, strict=True):
        outcomes[data_sets[trial.data_set].name][trial.method].append(outcome)
    return outcomes


def _keep_chosen(outcomes: Outcomes, candidates: Sequence[str], out: Path) -> None:
    searches = {}
    for name, by_method in outcomes.items():
        tried = searches[name] = {triple: by_method.pop(triple) for triple in candidates}
        chosen = enumerate(search.choose(tried))
        by_method[search.SEARCHED] = [tried[triple][split] for split, triple in chosen]
    search.write_search(out / "lambdas.csv", searches)


def _assumptions(outcomes: Outcomes) -> list[str]:
    return [
        f"{name}: in {count} of {len(runs)} splits, the population of {method} was {assumption}"
        for name, by_method in outcomes.items()
        for method, runs in by_method.items()
        for assumption, count in Counter(run.assumption for run in runs).items()
        if assumption
    ]


def _write_scores(path: Path, outcomes: Outcomes) -> None:
    rows = (
        [name, method, split, *map(run.scores.get, tables.TITLES), round(run.seconds, 3)]
        for name, by_method in outcomes.items()
        for method, runs in by_method.items()
        for split, run in enumerate(runs, start=1)
    )
    tables.write_csv(path, ["data", "method", "split", *tables.TITLES, "fit_seconds"], rows)


def _plot(out: Path, rda: LabelDistributionEstimator, data_sets: Sequence[DataSet]) -> None:
    from tailflower.ldl.plot import plot_representations

    for index, data in enumerate(data_sets):
        fitted = fit(Trial(index, 0, "rda", rda), data)
        assert isinstance(fitted, RDA)
        plot_representations(out / f"representations-{data.name}.png", fitted, data)
