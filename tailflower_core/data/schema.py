"""The one encoding of a federation: its classes, and how raw data becomes the model's input."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from tailflower_core.config.section import Section
from tailflower_core.data.names import key_of, quoted
from tailflower_core.errors import InputError

Task = Literal["classification", "label-distribution"]


class MismatchError(InputError):
    """The data does not fit the schema. The message may quote data; `summary` never does."""

    def __init__(self, message: str, summary: str = "the data does not fit the schema") -> None:
        super().__init__(message)
        self.summary = summary


class Column(Section):
    """A feature column of a table: categories if it lists some, and otherwise a number."""

    name: str
    centre: float = Field(default=0.0, description="Taken from a number; fills a missing one.")
    scale: PositiveFloat = Field(default=1.0, description="Divides a number, once centred.")
    categories: tuple[str, ...] = Field(default=(), description="One input each, 0 or 1.")
    flag_missing: bool = Field(default=False, description="One more input, 1 for an empty cell.")

    @property
    def width(self) -> int:
        """How many of the model's inputs the column fills."""
        return (len(self.categories) or 1) + self.flag_missing

    @model_validator(mode="after")
    def _check(self) -> Self:
        _refuse_repeats("categories", self.categories)
        return self


class Schema(Section):
    """It holds no paths, rows or label counts, so it can travel and be saved with a model."""

    version: Literal[1] = 1
    task: Task = "classification"
    classes: tuple[str, ...] = Field(min_length=1, description="Or a distribution's labels.")
    input_shape: tuple[PositiveInt, ...] = Field(
        default=(), description="(channels, height, width) or (d,). It follows from any columns."
    )
    pixel_mean: tuple[float, ...] = (0.5,)
    pixel_std: tuple[PositiveFloat, ...] = (0.5,)
    label: str | tuple[str, ...] | None = Field(
        default=None, description="A table's label column, or its degree column for each class."
    )
    columns: tuple[Column, ...] = ()
    identifiers: tuple[str, ...] = Field(default=(), description="Repeated beside predictions.")
    centre: tuple[float, ...] = Field(default=(0.0,), description="Arrays: one, or one a feature.")
    scale: tuple[PositiveFloat, ...] = Field(default=(1.0,), description="Arrays: as centre.")
    clip: PositiveFloat | None = Field(default=None, description="Bounds the scaled numbers.")

    @property
    def holds_images(self) -> bool:
        return len(self.input_shape) == 3

    @property
    def label_columns(self) -> tuple[str, ...]:
        return (self.label,) if isinstance(self.label, str) else self.label or ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        _refuse_repeats("classes", self.classes)
        _refuse_repeats("label and columns", [*self.label_columns, *(c.name for c in self.columns)])
        if self.columns:
            object.__setattr__(self, "input_shape", (sum(c.width for c in self.columns),))
            needed = 1 if self.task == "classification" else len(self.classes)
            if len(self.label_columns) != needed:
                raise ValueError(f"label must name {needed} of the table's columns.")
        if len(self.input_shape) not in (1, 3):
            raise ValueError("needs columns, or an input_shape: [d] or [channels, height, width].")
        for name in ("pixel_mean", "pixel_std") if self.holds_images else ("centre", "scale"):
            if len(getattr(self, name)) not in (1, self.input_shape[0]):
                raise ValueError(f"{name} needs one value, or {self.input_shape[0]}.")
        return self


def _refuse_repeats(what: str, names: Iterable[str]) -> None:
    seen: set[str] = set()
    for name in names:
        if (key := key_of(name)) in seen:
            raise ValueError(f"{quoted(name)} stands twice in {what}, case and spaces aside.")
        seen.add(key)
