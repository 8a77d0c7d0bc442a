"""Where a value lies along a plot's side, and which values get a tick."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from tailflower.report.markup import shortened


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    logarithmic: bool = False

    def at(self, value: float) -> float:
        """In percent of the side. A value beyond an end stays on it."""
        scale = math.log if self.logarithmic else float
        low, high = sorted((self.low, self.high))
        start = scale(self.low)
        return 100 * (scale(min(max(value, low), high)) - start) / (scale(self.high) - start)


def shares(title: str) -> Axis:
    return Axis(title, 0, 1, {step / 4: f"{25 * step}%" for step in range(5)})


def from_zero(
    title: str, values: Collection[float], written: Callable[[float], str] = "{:g}".format
) -> Axis:
    low, high = min([0, *values]), max([0, *values])
    step = _round_step(max(high - low or 1, 1e-9) / 5)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    ticks = {n * step: written(n * step) for n in range(first, last + 1)}
    return Axis(title, first * step, last * step, ticks)


def counting(title: str, last: int) -> Axis:
    """From 1 to `last`, each number in the middle of its own stretch."""
    step = max(1, round(_round_step(last / 6)))
    return Axis(title, 0.5, last + 0.5, {n: f"{n:,}" for n in (1, *range(step, last + 1, step))})


def by_name(title: str, names: Sequence[str]) -> Axis:
    ticks: dict[float, str] = {n: shortened(name, 16) for n, name in enumerate(names, start=1)}
    return Axis(title, 0.5, len(names) + 0.5, ticks)


def falling_sizes(title: str, sizes: Collection[float]) -> Axis:
    """Logarithmic, the largest first. Zero lies on the far end."""
    positive = [size for size in sizes if size > 0] or [1]
    high, low = max(positive) * 1.3, min(positive) / 1.3
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for factors in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)):
        ticks = [v for p in powers for f in factors if low <= (v := f * 10.0**p) <= high]
        if len(ticks) >= 3:
            break
    return Axis(title, high, low, {tick: f"{tick:,.10g}" for tick in ticks}, logarithmic=True)


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * 0.999)
