"""Matrices: as a table of numbers while they fit on a page, and beyond that as a picture."""

import base64
import io
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from tailflower.report.axes import Axis, by_name, counting
from tailflower.report.markup import Content, Html, named, tag
from tailflower.report.plots import frame
from tailflower_core.array_types import Floats

MOST_PIXELS = 200
_TABLE_ROWS, _TABLE_COLUMNS, _SHADES = 25, 16, 16
COLOURS = {"blue": (58, 128, 222), "orange": (232, 110, 20)}
"""Each shows on light and on dark paper. A pixel's value is its opacity."""


def fits_a_table(values: Floats) -> bool:
    return len(values) <= _TABLE_ROWS and len(values.T) <= _TABLE_COLUMNS


def shaded_table(
    rows: Sequence[str], columns: Sequence[str], values: Floats, shades: Floats, corner: str
) -> Html:
    def cell(value: float, shade: float) -> Html:
        if not value:
            return tag("td")
        written = f"{value:,.0f}" if value >= 0.95 else f"{value:.1g}"
        return tag("td", written, style=f"--v:{100 * shade:.0f}")

    few = len(columns) <= 5 and len(rows) <= 5
    upright = max(map(len, columns)) > min(20, 90 // len(columns))
    head = tag("tr", tag("th.corner", corner), (tag("th", named(name, 20)) for name in columns))
    body = (
        tag("tr", tag("th", named(name, 24)), map(cell, row, row_shades))
        for name, row, row_shades in zip(rows, values.tolist(), shades.tolist(), strict=True)
    )
    style = ".few" * few + ".upright" * upright
    return tag("div.scroll", tag(f"table.cells{style}", tag("thead", head), tag("tbody", body)))


def picture(
    about: str, x: Axis, rows: Sequence[str], title: str, layers: dict[str, Floats], *marks: Content
) -> Html:
    """A layer for each colour, of values from 0 to 1. `title` says what the rows are."""
    y = by_name("", rows) if len(rows) <= 30 else counting(title, len(rows))
    images = (
        tag("image", href=_png(values, c), width="100%", height="100%", preserveAspectRatio="none")
        for c, values in layers.items()
        if values.any()
    )
    paper = tag("rect", width="100%", height="100%")
    height = min(len(rows) * (24 if len(rows) <= 8 else 14), 420)
    y = replace(y, low=y.high, high=y.low)
    return frame(about, x, y, height, paper, images, marks, grid=False)


def pooled(values: Floats) -> Floats:
    """With neighbouring rows, and columns, joined until there is a pixel for each."""
    for side, length in enumerate(values.shape):
        step = -(-length // MOST_PIXELS)
        values = np.add.reduceat(values, np.arange(0, length, step), axis=side)
    return values


def pooling_remark(values: Floats) -> str:
    return " Neighbours share a cell." if max(values.shape) > MOST_PIXELS else ""


def _png(values: Floats, colour: str) -> str:
    # Rounded up, so that only what is empty looks empty.
    image = Image.fromarray(np.ceil(values.clip(0, 1) * (_SHADES - 1)).astype(np.uint8))
    image.putpalette(COLOURS[colour] * _SHADES)
    opacities = bytes(255 * shade // (_SHADES - 1) for shade in range(_SHADES))
    image.save(file := io.BytesIO(), "PNG", transparency=opacities, bits=4)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
