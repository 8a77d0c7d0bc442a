"""The round loop. It runs over any Flower `Grid`, and can be stopped and resumed at any moment."""

import contextlib
import math
import time
from collections.abc import Iterator
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord
from flwr.serverapp import Grid
from torch import Tensor

from server.attempt import Attempt, BelowQuorumError
from server.clock import Clock
from server.closing import Closing
from server.exchange import Exchange
from server.observer import Observer
from server.reported import ReportedModel
from server.roster import Names, Roster
from server.run_folder import METRICS, MODEL, SUMMARY, TRACE, RunFolder
from server.summary import by_model, summarise
from strategies.base import wire
from strategies.base.averaging import mean_scores
from strategies.base.cohort import Member, cohort_size, draw_cohort
from strategies.base.method import Survey
from strategies.base.registry import build_method
from strategies.base.trained import Groups
from tailflower_core.engine.cores import torch_threads
from tailflower_core.engine.devices import find_device
from tailflower_core.engine.flat import AVERAGED, GLOBAL
from tailflower_core.errors import InputError, RunError, TailflowerError
from tailflower_core.files import append_line, write_json
from tailflower_core.models.pretrained import load_pretrained
from tailflower_core.randomness import seeded
from tailflower_core.tensor_files import read_header
from tailflower_core.text import listing


class RoundLoop:
    def __init__(
        self,
        folder: RunFolder,
        names: Names,
        observer: Observer | None = None,
        clock: Clock | None = None,
        device: str | None = None,
    ) -> None:
        self._folder, self._config, self._plan = folder, folder.experiment.config, folder.plan
        self._observer, self._clock = observer or Observer(), clock or Clock()
        self._roster = Roster(
            self._plan, names, self._clock, self._observer, self._config.policy.deadline
        )
        self.method = build_method(self._plan)
        self.method.device = find_device(device or self._config.device)
        self.model = self.method.new_model()
        self._reported = ReportedModel(self.method, folder.experiment, folder.path / "features")
        with torch_threads(1):
            self.done = self._restore()
        self._arrays = wire.pack(self.model.weights(GLOBAL))
        self._failed_attempts = folder.rewind(self.done)
        self._scores: dict[str, Any] | None = None
        self._gathered = False
        self._observer.started(self.done, self.method.rounds)

    def run(self, grid: Grid, until: int | None = None) -> None:
        """Train to the end and close the run; or, given `until`, pause after that round."""
        try:
            with torch_threads(1):
                self._gather(grid)
                while self.done < (self.method.rounds if until is None else until):
                    self._play_round(grid, self.done + 1)
                if until is None:
                    self._close(grid)
        except BaseException as error:
            with contextlib.suppress(OSError, TailflowerError), torch_threads(1):
                self.done = self._restore()  # The round that broke off may have left its traces.
                self._arrays = wire.pack(self.model.weights(GLOBAL))
                self._write_results("failed" if isinstance(error, Exception) else "interrupted")
            if isinstance(error, OSError):
                where = error.filename or self._folder.path
                raise RunError(
                    f"{where}: {error.strerror or error}. Round {self.done} is saved. "
                    "Put that right, then resume the run."
                ) from error
            raise

    def _restore(self) -> int:
        checkpoints = self._folder.checkpoints
        done = checkpoints.load_newest(self.method, self.model, self._observer.note)
        if done is None and self.method.rounds:
            load_pretrained(self.model.module, self._plan.model)
            with seeded(self._plan.seed, "prepare"):
                self.method.prepare(self.model.module)
            checkpoints.save(0, self.method, self.model)
        self._reported.update(self.model.weights(GLOBAL), done or 0)
        return done or 0

    def _gather(self, grid: Grid) -> None:
        """Give every site some time to join. Before round 1, a mismatch stops the run."""
        if self._gathered or 0 < self.method.rounds == self.done:
            return
        roster = self._roster
        present = roster.await_all(grid, self._config.policy.join_wait)
        if roster.refusals and not self.done:
            lines = [f"{name} can't join: {why}." for name, why in sorted(roster.refusals.items())]
            raise InputError("\n".join([*lines, "Put that right, or revoke the site."]))
        if absent := roster.absent(present):
            self._observer.note(f"Going on without {listing(absent)}, who can join later.")
        self._gathered = True

    def _play_round(self, grid: Grid, round_: int) -> None:
        for _ in range(1 + self._config.policy.retries):
            started = time.perf_counter()
            attempt = self._draw(grid, round_, self._failed_attempts + 1)
            try:
                metrics = self._aggregate(grid, attempt)
            except BelowQuorumError:
                metrics = None
            for reason in attempt.reasons():
                self._observer.note(f"Round {round_}: {reason}")
            seconds = time.perf_counter() - started
            trace = attempt.trace(self._roster.names(), applied=bool(metrics), seconds=seconds)
            append_line(self._folder.path / TRACE, trace)
            if metrics:
                return self._commit(round_, metrics)
            self._failed_attempts += 1
            tally = f"{len(attempt.accepted)} good replies, and the quorum is {attempt.quorum}"
            self._observer.note(f"Round {round_}: {tally}. The model stays as it was.")
        if attempt.diverged:
            raise self._divergence(round_)
        missing = listing(
            sorted({*attempt.left_out, *self._roster.absent(self._roster.present(grid))})
        )
        raise RunError(
            f"Round {round_} stayed below the quorum: {tally} (missing: {missing}). "
            f"{self._kept()} Resume the run when the sites are back."
        )

    def _draw(self, grid: Grid, round_: int, number: int) -> Attempt:
        self._observer.attempt_started(round_, number)
        policy = self._config.policy

        # Both count absent sites too, or the last site online would make its own quorum.
        def size() -> int:
            return cohort_size(self._roster.expected(), self._plan.train.fraction)

        def quorum() -> int:
            return max(1, math.ceil(policy.quorum * size() - 1e-9))

        def with_data(present: list[Member]) -> list[Member]:
            return [member for member in present if member.samples]

        present = self._roster.await_sites(
            grid, policy.deadline, lambda present: len(with_data(present)) >= quorum()
        )
        cohort = draw_cohort(with_data(present), size(), self._plan.seed, round_, number)
        return Attempt(round_, number, cohort, quorum(), self._exchange(grid))

    def _aggregate(self, grid: Grid, attempt: Attempt) -> dict[str, Any]:
        """Put the round's new weights into the model, and return its line of metrics."""
        round_, method = attempt.round, self.method
        if len(attempt.cohort) < attempt.quorum:
            raise BelowQuorumError
        scored = self._folder.experiment.test is None and self._is_scored(round_ - 1)
        orders = ConfigRecord({"checkpoints": self._folder.checkpoints.rounds(), "score": scored})
        if survey := method.survey(round_):
            method.answers = dict(self._ask(grid, attempt, survey, self._arrays, final=False))
        method.cohort = list(attempt.cohort)
        with seeded(self._plan.seed, round_, "server"):
            messages = list(method.configure_train(round_, self._arrays, orders, grid))
            replies = attempt.accepted_replies(messages, self.model.weights(AVERAGED))
            arrays, train = method.aggregate_train(round_, replies)
        for _ in replies:  # A strategy that read only some must not escape the quorum.
            pass
        self.model.load(wire.unpack(arrays or self._arrays))
        if not all(array.isfinite().all() for array in self.model.weights(AVERAGED).values()):
            raise self._divergence(round_)
        self._reported.update(self.model.weights(GLOBAL), round_)
        if round_ == method.rounds and (survey := method.final_survey()):
            answers = self._ask(grid, attempt, survey, self._reported.arrays(), final=True)
            method.conclude(self._reported.model.module, (answer for _, answer in answers))
            self._reported.update(self.model.weights(GLOBAL), round_)
        metrics: dict[str, Any] = {"round": round_, "clients": len(attempt.accepted)}
        metrics.update(train or {})
        self._scores = self._reported.scores(self._groups()) if self._is_scored(round_) else None
        if self._scores:
            metrics["test"] = {k: v for k, v in self._scores.items() if k != "confusion"}
        if means := by_model(mean_scores(attempt.scores)).get("global"):
            metrics["sites"] = means
        return metrics

    def _ask(
        self, grid: Grid, attempt: Attempt, survey: Survey, arrays: ArrayRecord, *, final: bool
    ) -> Iterator[tuple[str, Tensor]]:
        everyone = [member for member in self._roster.present(grid) if member.samples]
        self.method.cohort = asked = (
            draw_cohort(everyone, len(everyone)) if survey.everyone else list(attempt.cohort)
        )
        questions = self.method.configure_survey(attempt.round, arrays, grid, final=final)
        return attempt.answers(asked, questions, survey)

    def _commit(self, round_: int, metrics: dict[str, Any]) -> None:
        # The checkpoint is what makes a round count. Lines logged past it are dropped on resume.
        append_line(self._folder.path / METRICS, metrics)
        self._folder.checkpoints.save(round_, self.method, self.model)
        self._arrays, self.done = wire.pack(self.model.weights(GLOBAL)), round_
        self._failed_attempts = 0
        before_relabel = self._plan.relabel.round - 1 if self._plan.relabel else None
        self._folder.checkpoints.prune(self._config.checkpoints.keep, before_relabel)
        self._observer.round_finished(metrics)

    def _is_scored(self, round_: int) -> bool:
        before_relabel = self._plan.relabel is not None and round_ == self._plan.relabel.round - 1
        due = round_ % self._config.evaluate.every == 0 or round_ == self.method.rounds
        return round_ > 0 and (due or before_relabel)

    def _close(self, grid: Grid) -> None:
        self._observer.closing()
        federated, path = bool(self.method.rounds), self._folder.path
        test = (self._scores or self._reported.scores(self._groups())) if federated else None
        self._write_results("closing", test)
        closing = Closing(path, read_header(path / MODEL)["crc32"] if federated else 0)
        missed = closing.collect(
            self.method,
            self._reported.arrays() if federated else ArrayRecord(),
            self._roster,
            self._exchange(grid),
            self._config.policy.join_wait if federated else 0,
        )
        for name, problem in missed.items():
            self._observer.note(f"{name} did not finish: {problem}. Resume the run to try again.")
        if not federated and not closing.scores:
            raise RunError("No site trained its model. Resume the run when the sites are back.")
        each = {name: by_model(scores) for name, scores in closing.scores.items()}
        means = by_model(mean_scores(closing.scores.values()))
        self._write_results("finished", test, {**means, "each": each, "missed": sorted(missed)})

    def _write_results(
        self, status: str, test: dict[str, Any] | None = None, sites: dict[str, Any] | None = None
    ) -> None:
        if self.method.rounds:
            self._reported.save(self._folder.path / MODEL)
        summary = summarise(self._folder, status, self.done, self._groups(), test, sites)
        write_json(self._folder.path / SUMMARY, summary)

    def _groups(self) -> Groups | None:
        if self._plan.data.task != "classification":
            return None
        return self._folder.experiment.groups(self._roster.class_counts())

    def _exchange(self, grid: Grid) -> Exchange:
        return Exchange(grid, self._clock, self._observer, self._config.policy.deadline)

    def _divergence(self, round_: int) -> RunError:
        advice = "Start a new run with a lower train.lr."
        return RunError(f"Training diverged in round {round_}. {self._kept()} {advice}")

    def _kept(self) -> str:
        return f"{self._folder.path} keeps the model of round {self.done}."
