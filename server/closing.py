"""The last exchange: every site gets the final model, and answers with its scores."""

import json
from pathlib import Path

from flwr.app import ArrayRecord, ConfigRecord

from server.exchange import Exchange
from server.replies import failure, scores_problem
from server.roster import Roster
from strategies.base import wire
from strategies.base.cohort import draw_cohort
from strategies.base.method import Method
from tailflower_core.files import write_json
from tailflower_core.tensor_files import FORMAT_VERSION


class Closing:
    """Remembers who has answered for this model, so that a resumed run asks only the others."""

    def __init__(self, run: Path, model_checksum: int) -> None:
        self._path, self._model = run / "closing.json", model_checksum
        stored = json.loads(self._path.read_bytes()) if self._path.exists() else {}
        self.scores: dict[str, wire.Scores] = {}
        if stored.get("model") == model_checksum:
            self.scores = stored["scores"]

    def collect(
        self, method: Method, arrays: ArrayRecord, roster: Roster, exchange: Exchange, wait: float
    ) -> dict[str, str]:
        """Returns why each site that has no scores missed the end."""
        present = roster.await_all(exchange.grid, wait, besides=self.scores)
        owing = [member for member in present if member.name not in self.scores]
        method.cohort = draw_cohort(owing, len(owing))
        messages = method.configure_evaluate(method.rounds, arrays, ConfigRecord(), exchange.grid)
        absent = [name for name in roster.absent(present) if name not in self.scores]
        missed = {name: roster.refusals.get(name, "it is not connected") for name in absent}
        try:
            for member, reply in exchange.replies(owing, list(messages)):
                problem = failure(reply, exchange.deadline)
                if reply is None or (problem := problem or scores_problem(reply)):
                    missed[member.name] = str(problem)
                else:
                    self.scores[member.name] = wire.scores_in(reply)
        finally:
            self.scores = dict(sorted(self.scores.items()))
            record = {"version": FORMAT_VERSION, "model": self._model, "scores": self.scores}
            write_json(self._path, record)
        return missed
