"""What the server tells the sites about an experiment. It names no file."""

from typing import Annotated

from pydantic import Field

from tailflower_core import __version__
from tailflower_core.config.section import Section
from tailflower_core.config.settings import Config, Model, Relabel, StrategyChoice, Train
from tailflower_core.data.schema import Schema

ExperimentId = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]


def batch_sizes(samples: int, batch_size: int) -> list[int]:
    """A lone last sample joins the batch before it, since BatchNorm can't train on one."""
    full, rest = divmod(samples, batch_size)
    if rest == 1 and full:
        return [batch_size] * (full - 1) + [batch_size + 1]
    return [batch_size] * full + [rest] * (rest > 0)


class Augmentation(Section):
    padding: int = Field(ge=0, le=128)
    flip: bool


class Parent(Section):
    """The experiment, and the round of it, that this one starts from."""

    experiment: ExperimentId
    round: int


class Plan(Section):
    version: str = __version__
    experiment: ExperimentId = "0" * 16
    parent: Parent | None = None
    seed: int
    data: Schema
    augmentation: Augmentation | None
    model: Model
    strategy: StrategyChoice
    train: Train
    relabel: Relabel | None

    @classmethod
    def of(cls, config: Config, schema: Schema) -> "Plan":
        # A mirrored digit is another sign, or none.
        flip = config.data.source not in ("digits", "mnist")
        padding = round(schema.input_shape[-1] / 8)
        return cls(
            seed=config.seed,
            data=schema,
            augmentation=Augmentation(padding=padding, flip=flip) if config.data.augment else None,
            model=config.model,
            strategy=config.strategy,
            train=config.train,
            relabel=config.relabel,
        )

    @property
    def classes(self) -> int:
        return len(self.data.classes)

    def learning_rate(self, round_: int) -> float:
        assert self.train.lr is not None, "a plan is made from a resolved config"
        cut = self.relabel is not None and round_ >= self.relabel.round
        return self.train.lr * (self.relabel.lr_scale if self.relabel and cut else 1.0)

    def steps(self, samples: int) -> int:
        """The optimiser's steps in a round, at a site with this many samples."""
        return self.train.epochs * len(batch_sizes(samples, self.train.batch_size))

    def relabeled(self, round_: int) -> bool:
        """Whether the model of this round was trained on moved labels."""
        return self.relabel is not None and self.relabel.due_since(round_) is not None
