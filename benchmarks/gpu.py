"""The poster's CIFAR-10 experiment on a GPU, within a time limit. Needs Linux.

It checks that the batched engine agrees with the plain one, times a round under each, and trains
FedLoGe with and without FedReLa for as many rounds as fit. To go on, run the same command again.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import speed_gpu_steps as steps
from speed_cases import EXAMPLES
from speed_processes import apart

from tailflower_core.config.loading import load_config
from tailflower_core.config.settings import Config
from tailflower_core.engine.allocator import keep_freed_memory
from tailflower_core.errors import InputError, TailflowerError
from tailflower_core.files import write_json

ENGINES = {
    "batched": {"engine": "batched", "train.precision": "float32"},
    "batched-bfloat16": {"engine": "batched", "train.precision": "bfloat16"},
    "plain": {"engine": "plain", "train.precision": "float32"},
}
TITLES = {
    "batched": "`engine: batched`",
    "batched-bfloat16": "`engine: batched`, bfloat16",
    "plain": "`engine: plain`",
    "loop": "Plain PyTorch loop (FedAvg)",
    "authors": "The authors' program",
}
SCORES = ("accuracy", "head", "medium", "tail")
# Table 2 of the FedReLa poster: FedLoGe without and with it, by imbalance factor and alpha.
POSTER = {
    (50, 0.1): ((58.22, 56.51, 58.98, 59.74), (64.78, 69.55, 70.13, 53.09)),
    (50, 0.3): ((76.59, 82.81, 76.90, 67.98), (78.63, 80.09, 78.47, 76.86)),
    (50, 10): ((81.45, 88.32, 81.32, 72.40), (83.75, 83.79, 83.32, 84.12)),
    (100, 0.1): ((45.08, 44.93, 50.27, 41.30), (62.16, 70.60, 59.60, 57.75)),
    (100, 0.3): ((69.43, 86.71, 67.52, 57.89), (71.77, 78.62, 68.10, 69.39)),
    (100, 10): ((75.09, 91.90, 75.07, 62.50), (79.90, 84.58, 75.48, 79.70)),
}


class Record:
    """The results so far, in `results.json`, and the time that is left for more."""

    def __init__(self, out: Path, config: Config, minutes: float) -> None:
        self._path, self._end = out / "results.json", time.monotonic() + 60 * minutes
        settings = config.model_dump(mode="json")
        stored = self._path.exists()
        self.results = json.loads(self._path.read_bytes()) if stored else {"config": settings}
        self.failed = False
        if self.results["config"] != settings:
            raise InputError(f"{out} was begun with other settings. Give --out a new folder.")
        if not stored and out.exists() and any(out.iterdir()):
            raise InputError(f"{out} holds other files. Give --out a new folder.")

    def left(self) -> float:
        return self._end - time.monotonic()

    def keep(self, name: str, result: object) -> None:
        self.results[name] = result
        write_json(self._path, self.results)

    def step(self, name: str, function, *arguments) -> None:
        """One that fails is tried again by the next command. Raises `TimeoutError` at the limit."""
        if name in self.results:
            return
        print(f"{name}: {max(self.left(), 0) / 60:.1f} minutes left", file=sys.stderr)
        try:
            self.keep(name, apart(function, *arguments, timeout=self.left()))
        except (TimeoutError, InputError):
            raise
        except Exception as error:
            print(f"{name} failed. {type(error).__name__}: {error}", file=sys.stderr)
            self.failed = True


def agrees(results: dict, tolerance: float) -> bool:
    return "agreement" in results and results["agreement"]["difference"] <= tolerance


def choose(record: Record, most: int, options: argparse.Namespace) -> dict | None:
    """The fastest engine that can be trusted, and the longest run that fits with some to spare."""
    results = record.results
    trusted = ENGINES if agrees(results, options.tolerance) else ["plain"]
    usable = [name for name in trusted if name in results]
    if not usable:
        return None
    engine = min(usable, key=lambda name: results[name]["seconds"])
    timing = results[engine]
    affordable = (0.9 * record.left() - 2 * timing["overhead"]) / timing["seconds"]
    # Both arms train the rounds from re-labeling on, and re-labeling costs less than one more.
    fitting = (n for n in range(most, 1, -1) if 2 * n - steps.relabel_round(n) + 2 <= affordable)
    if rounds := options.rounds or next(fitting, None):
        return {"engine": engine, "rounds": rounds}
    raise TimeoutError


def work(record: Record, config: Config, out: Path, options: argparse.Namespace) -> None:
    record.step("machine", steps.describe, config)
    if options.authors_seconds:
        record.keep("authors", {"seconds": options.authors_seconds})
    record.step("agreement", steps.agreement, config, out / "agreement")
    for name, changes in ENGINES.items():
        record.step(name, steps.our_round, config.changed(changes), out / name)
    record.step("loop", steps.loop_round, config, out / "loop")
    if options.authors_command:
        record.step("authors", steps.authors_round, options.authors_command, out / "authors.log")
    choice = record.results.get("choice")
    if not choice or options.rounds not in (None, choice["rounds"]):
        record.keep("choice", choice := choose(record, config.train.rounds, options))
    if choice:
        name, chosen = run_name(choice), config.changed(ENGINES[choice["engine"]])
        record.step(name, steps.long_run, chosen, choice["rounds"], out / name)


def run_name(choice: dict) -> str:
    return f"{choice['engine']}-{choice['rounds']}-rounds"


def show_rounds(results: dict) -> None:
    print(
        "\n| The second round, scored | Seconds | Speed against the loop | Against the authors' |"
    )
    print("|---|--:|--:|--:|")
    timed = {name: results[name]["seconds"] for name in TITLES if name in results}
    for name, seconds in timed.items():
        ratios = (f"{timed[n] / seconds:.1f}x" if n in timed else "" for n in ("loop", "authors"))
        print(f"| {TITLES[name]} | {seconds:.2f} | {' | '.join(ratios)} |")
    if results.get("authors", {}).get("with_start"):
        print("\nThe authors' time includes their program's start-up, which flatters the others.")


def show_run(results: dict, config: Config) -> None:
    choice, data = results["choice"], config.data
    print(
        f"\n{config.strategy.name} for {choice['rounds']} rounds under {TITLES[choice['engine']]}, "
        f"re-labeling in round {steps.relabel_round(choice['rounds'])}.\n\n"
        "| Test accuracy, % | Overall | Head | Medium | Tail |\n|---|--:|--:|--:|--:|"
    )
    rows = {
        title: [f"{100 * figures[score]:.2f}" if score in figures else "" for score in SCORES]
        for arm, title in (("control", "Ours, no label moved"), ("treated", "Ours, with FedReLa"))
        if (figures := results.get(run_name(choice), {}).get(arm))
    }
    cell = (data.imbalance and data.imbalance.factor, config.partition.alpha)
    cell = cell if cell in POSTER else (50, 0.3)
    for title, figures in zip(("FedLoGe", "with FedReLa"), POSTER[cell], strict=True):
        rows[f"Poster, {title}"] = [f"{figure:.2f}" for figure in figures]
    for title, cells in rows.items():
        print(f"| {title} | {' | '.join(cells)} |")
    print("\nThe poster's rows are for CIFAR-10 at factor {}, alpha {}, 500 rounds.".format(*cell))


def show(results: dict, config: Config, tolerance: float) -> None:
    if "machine" in results:
        print(f"On {results['machine']}.")
    if "agreement" in results:
        difference = results["agreement"]["difference"]
        verdict = "agrees" if agrees(results, tolerance) else "DISAGREES"
        print(
            f"The batched engine {verdict} with the plain one: after a short round, the weights "
            f"differ by at most {difference:.1e}, and {tolerance:.1e} is allowed."
        )
    if results.keys() & TITLES:
        show_rounds(results)
    if results.get("choice"):
        show_run(results, config)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, required=True, help="the limit for this command")
    parser.add_argument("--out", type=Path, default="runs/gpu")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--rounds", type=int, help="for the long run, whether or not they fit")
    parser.add_argument(
        "--tolerance", type=float, default=1e-4, help="past it, the long run takes the plain engine"
    )
    authors = parser.add_mutually_exclusive_group()
    authors.add_argument("--authors-seconds", type=float, help="a round of their program here")
    authors.add_argument(
        "--authors-command",
        help="a shell command that runs one round of it. With {rounds} in it, it runs for one "
        "round and for two, and the difference counts, which leaves out its start-up",
    )
    options = parser.parse_args()
    for name, least in (("minutes", 0), ("rounds", 1), ("authors_seconds", 0)):
        if (value := getattr(options, name)) is not None and not least < value < 1e6:
            parser.error(f"--{name.replace('_', '-')} must be above {least}, and below a million.")
    return options


def main() -> int:
    options = arguments()
    config = load_config(EXAMPLES / "cifar10.yaml", ["device=cuda", *options.set])
    if not (config.relabel and config.relabel.quantile and config.train.rounds > 1):
        raise InputError("--set: this compares with FedReLa. Keep relabel, and 2 rounds or more.")
    out = options.out.expanduser().resolve()
    record, ending = Record(out, config, options.minutes), ""
    keep_freed_memory()
    try:
        work(record, config, out, options)
    except TimeoutError:
        ending = "\nThe time is up. Run the same command again to go on.\n"
    show(record.results, config, options.tolerance)
    print(ending, end="")
    disagrees = "agreement" in record.results and not agrees(record.results, options.tolerance)
    return int(record.failed or disagrees)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except TailflowerError as error:
        print(error, file=sys.stderr)
        sys.exit(error.exit_status)
