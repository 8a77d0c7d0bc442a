"""The faults that a simulation can stage."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt

from tailflower_core.config.section import Section

Chance = Annotated[float, Field(ge=0, le=1)]
Numbers = Annotated[
    tuple[PositiveInt, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, int) else given),
]
Kind = Literal["drop", "delay", "crash", "duplicate", "stale", "corrupt", "restart"]
Corruption = Literal["nan", "inf", "keys", "shape", "dtype", "samples", "size"]


class Fault(Section):
    """One scripted fault. Without `rounds` or `attempts`, it happens in all of them."""

    kind: Kind
    site: str
    rounds: Numbers | None = None
    attempts: Numbers | None = None
    how: Corruption = "nan"
    seconds: NonNegativeFloat | None = None

    def happens(self, round_: int, attempt: int) -> bool:
        return (self.rounds is None or round_ in self.rounds) and (
            self.attempts is None or attempt in self.attempts
        )


class Faults(Section):
    """Chances for each sampled site in each round, and faults at chosen sites and rounds."""

    dropout: Chance = 0.0
    delay: Chance = 0.0
    crash: Chance = 0.0
    duplicate: Chance = 0.0
    stale: Chance = 0.0
    corrupt: Chance = 0.0
    restart: Chance = 0.0
    join: dict[str, PositiveInt] = Field(default_factory=dict)
    server_restarts: Numbers = ()
    script: tuple[Fault, ...] = ()

    @property
    def chances(self) -> dict[Kind, float]:
        return {
            "drop": self.dropout,
            "delay": self.delay,
            "crash": self.crash,
            "duplicate": self.duplicate,
            "stale": self.stale,
            "corrupt": self.corrupt,
            "restart": self.restart,
        }
