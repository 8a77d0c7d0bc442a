"""`compare`: from a config and the keys to vary, to tables."""

import shlex
from collections.abc import Iterable
from pathlib import Path

from server.run_folder import locked
from tailflower.comparison.arms import (
    Arm,
    Vary,
    blamed_on,
    change_texts,
    check_size,
    key_of,
    make_arms,
    read_seeds,
)
from tailflower.comparison.folder import Design
from tailflower.comparison.forms import show, write_forms
from tailflower.comparison.outcomes import Outcome, stored_outcome
from tailflower.comparison.planning import Run, plan_runs
from tailflower.comparison.pool import train_all
from tailflower.comparison.results import Comparison
from tailflower.display.terminal import written_scores
from tailflower.ldl.output import say
from tailflower.new_folders import new_folder
from tailflower_core.config.loading import Changes, ConfigSource, load_config
from tailflower_core.data.names import counted
from tailflower_core.engine.cores import available_cores
from tailflower_core.errors import InputError, RunError
from tailflower_core.text import printable

_FAILURES_NAMED = 10


def compare(
    config: ConfigSource = None,
    out: str | Path | None = None,
    *,
    vary: Vary = (),
    seeds: str | Iterable[int] | None = None,
    changes: Changes = (),
    resume: bool = False,
    quiet: bool = False,
) -> Comparison:
    """Run every combination of the values in `vary` with every seed, and write the tables.

    `vary` is a dict of dotted keys with their values, or texts as for `--vary`. The other
    arguments are those of `simulate`. With `resume` and no `vary`, the arms are those in `out`.

    Raises `InputError` before any training if an arm is wrong. Raises `RunError` if a run failed,
    once the others have finished and the tables are written.
    """
    if resume and out is None:
        raise InputError("--resume: which comparison? Give its folder with --out.")
    folder = new_folder("compare").absolute() if out is None else Path(out).expanduser().resolve()
    design = _design(
        config, vary, seeds, change_texts(changes), Design.found_in(folder, resume=resume)
    )
    runs = plan_runs(design, folder)
    with locked(folder):
        Design.found_in(folder, resume=resume)
        outcomes = {run: outcome for run in runs if (outcome := stored_outcome(run))}
        design.write(folder)
        _train_the_rest(runs, outcomes, folder, quiet=quiet)
        comparison = Comparison.of(folder, {run: outcomes[run] for run in runs})
        write_forms(comparison)
    if not quiet:
        show(comparison)
    if failures := comparison.failures:
        heading = f"{len(failures)} of {len(runs)} runs failed; {folder / 'runs.csv'} lists them."
        raise RunError("\n  ".join([heading, *map(printable, failures[:_FAILURES_NAMED])]))
    return comparison


def _design(
    config: ConfigSource,
    vary: Vary,
    seeds: str | Iterable[int] | None,
    changes: list[str],
    stored: Design | None,
) -> Design:
    changed = set(map(key_of, changes))
    if "seed" in changed:
        raise InputError("--set seed: give a comparison's seeds with --seeds.")
    if stored and config is None and not vary:
        if any(f"{key}.".startswith(f"{given}.") for key in stored.varied for given in changed):
            raise InputError("--set: that would change a varied key. Give its values with --vary.")
        arms = []
        for arm in stored.arms:
            with blamed_on(arm.name):
                arms.append(Arm(values=arm.values, config=load_config(arm.config, changes)))
    else:
        arms = make_arms(config, vary, changes)
    if stored and set(stored.varied) != set(arms[0].values):
        raise InputError(
            f"--resume: this comparison varies {', '.join(stored.varied)}. Vary the same keys, or "
            "give --out a new folder."
        )
    default = stored.seeds if stored else [arms[0].config.seed]
    numbers = default if seeds is None else read_seeds(seeds)
    check_size(len(arms), len(numbers))
    return Design(arms=arms, seeds=numbers)


def _train_the_rest(
    runs: list[Run], outcomes: dict[Run, Outcome], folder: Path, *, quiet: bool
) -> None:
    def tell(line: str) -> None:
        if not quiet:
            say(line)

    def ended(run: Run, outcome: Outcome) -> None:
        outcomes[run] = outcome
        scores = ", ".join(f"{k} {v}" for k, v in written_scores(outcome.figures).items())
        news = scores if outcome.failure is None else f"failed. {outcome.failure}"
        tell(f"[{len(outcomes)}/{len(runs)}] {run.name}: {news}")

    left = [run for run in runs if run not in outcomes]
    threads = max(run.config.threads or 1 for run in runs)
    at_once = runs[0].arm.config.workers or max(1, available_cores() // threads)
    tell(
        f"{counted(len(runs), 'run')} in {folder}: {len(left)} to train, up to {at_once} at a time."
    )
    try:
        train_all(left, at_once, ended)
    except (KeyboardInterrupt, SystemExit):
        tell(f"Stopped. To go on: tailflower compare --resume --out {shlex.quote(str(folder))}")
        raise
