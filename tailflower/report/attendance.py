"""`trace.jsonl`, added up: who took part, and what it cost."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

MOST_COLUMNS = 200


class Attendance:
    """Rounds are counted in at most `MOST_COLUMNS` spans, so a long run takes no more room."""

    def __init__(self, trace: Iterable[dict[str, Any]], done: int) -> None:
        self.span = done // MOST_COLUMNS + 1
        self.accepted: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self.left_out: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self.samples: dict[str, int] = {}
        self.reasons: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.seconds: Counter[int] = Counter()
        self.bytes_down: Counter[int] = Counter()
        self.bytes_up: Counter[int] = Counter()
        self.bytes_from: Counter[str] = Counter()
        self.failed_attempts = 0
        self.last: dict[str, Any] | None = None
        for attempt in trace:
            if attempt["round"] <= done or not attempt["applied"]:
                self._add(attempt)

    @property
    def rounds(self) -> int:
        """With one that was tried and did not count."""
        return max(self.seconds, default=0)

    def _add(self, attempt: dict[str, Any]) -> None:
        round_, accepted = attempt["round"], attempt["accepted"]
        column = (round_ - 1) // self.span
        if attempt["applied"]:
            self.accepted[column].update(accepted.keys())
        self.failed_attempts += not attempt["applied"]
        self.left_out[column].update(attempt["left_out"].keys())
        for site, reason in attempt["left_out"].items():
            self.reasons[reason][site] += 1
        self.samples.update((site, reply["samples"]) for site, reply in accepted.items())
        self.seconds[round_] += attempt["seconds"]
        self.bytes_down[round_] += attempt["bytes_to_each"] * len(attempt["sampled"])
        self.bytes_up[round_] += sum(attempt["bytes_from"].values())
        self.bytes_from.update(attempt["bytes_from"])
        self.last = attempt


def by_site(columns: dict[int, Counter[str]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for column in columns.values():
        total.update(column)
    return total
