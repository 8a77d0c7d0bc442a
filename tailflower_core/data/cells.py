"""Read a column's cells as numbers and words, however the numbers are spelled."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tailflower_core.data.names import NO_VALUE

DecimalMark = Literal[".", ","] | None

_NO_NUMBER = NO_VALUE | {"none", "-", "--", "\u2013", "\u2014", ".", "missing", "\\n"}
_ABSENT = pa.array([form for word in _NO_NUMBER for form in (word, word.upper(), word.title())])
_NUMBER = r"^[+-]?((\d+|[1-9]\d{{0,2}}([{group} '\x{{2019}}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?$"  # noqa: E501
_WITH_POINT = _NUMBER.format(mark=".", group=",")
_WITH_COMMA = _NUMBER.format(mark=",", group=".")
_LARGEST = 1e100
EITHER_WAY = r"^[+-]?[1-9]\d{0,2},\d{3}$"
"""A number such as 1,234, which is a thousand times larger in English than in German."""


@dataclass(frozen=True)
class Cells:
    numbers: NDArray[np.float64]
    """NaN where a cell holds no number."""
    words: pa.Array | None = None
    """The text of the cells that hold no number; null for the others."""

    @classmethod
    def parse(cls, column: pa.Array, mark: DecimalMark) -> Self:
        if not pa.types.is_string(column.type):
            numbers = column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        elif (numbers := _plain_numbers(column, mark)) is None:
            column = pc.utf8_trim_whitespace(column)
            numbers = _plain_numbers(pc.if_else(pc.is_in(column, _ABSENT), None, column), mark)
            if numbers is None:
                distinct = column.fill_null("").dictionary_encode()
                numbers = _spelled_numbers(distinct.dictionary, mark)[distinct.indices.to_numpy()]
        unread = ~(np.abs(numbers) < _LARGEST)
        if unread.sum() == column.null_count:
            return cls(numbers)
        words = pc.if_else(unread, column.cast(pa.string()), None)
        return cls(np.where(unread, np.nan, numbers), words)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        numbers = np.concatenate([part.numbers for part in parts])
        if all(part.words is None for part in parts):
            return cls(numbers)
        return cls(numbers, pa.concat_arrays([part._words() for part in parts]))

    def strays(self) -> NDArray[np.bool_]:
        """Which cells hold something other than a number or a sign that it is missing."""
        if self.words is None:
            return np.zeros(len(self.numbers), bool)
        absent = pc.is_in(pc.utf8_lower(self.words.fill_null("")), _ABSENT)
        return ~_mask(absent)

    def word(self, row: int) -> str:
        return self._words()[row].as_py() or ""

    def text(self) -> pa.Array:
        """Every cell as text, with each number in one spelling."""
        numbers = pa.array(self.numbers, from_pandas=True).cast(pa.string())
        return pc.coalesce(self._words(), numbers)

    def _words(self) -> pa.Array:
        return pa.nulls(len(self.numbers), pa.string()) if self.words is None else self.words


def distinct_texts(column: pa.Array) -> tuple[list[str], NDArray[Any]]:
    """The different texts of a column, and each row's index into them."""
    encoded = column.cast(pa.string()).fill_null("").dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


def has_text_form(column: pa.Array) -> bool:
    kinds = (pa.types.is_string, pa.types.is_integer, pa.types.is_floating)
    return any(is_kind(column.type) for is_kind in kinds)


def decimal_marks(columns: Sequence[pa.Array]) -> list[DecimalMark]:
    """For each column of text, the mark of most of the numbers that can be read in one way only.

    A column that has no such number follows the others.
    """
    cells = _normal(pa.concat_arrays([column[: 200_000 // len(columns)] for column in columns]))
    votes = matches(cells, _WITH_POINT).astype(int) - matches(cells, _WITH_COMMA)
    leads = votes.reshape(len(columns), -1).sum(1)
    leads[leads == 0] = leads.sum()
    return ["." if lead > 0 else "," if lead < 0 else None for lead in leads]


def matches(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return _mask(pc.match_substring_regex(text, pattern))


def _mask(truths: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(truths.fill_null(False).to_numpy(zero_copy_only=False))


def _plain_numbers(text: pa.Array, mark: DecimalMark) -> Any:
    """The column as floats if every cell is a bare number or empty, and otherwise None."""
    if mark == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    try:
        text[:32].cast(pa.float64())  # Arrow is slow to fail on a long column of words.
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def _normal(text: pa.Array) -> pa.Array:
    if not pc.all(pc.string_is_ascii(text), min_count=0).as_py():
        text = pc.replace_substring(pc.utf8_normalize(text, "NFKC"), "\u2212", "-")
    return pc.utf8_trim_whitespace(text)


def _spelled_numbers(text: pa.Array, mark: DecimalMark) -> NDArray[np.float64]:
    """Numbers with thousands marks or either decimal mark; NaN for all else."""
    text = _normal(text)
    point, comma = matches(text, _WITH_POINT), matches(text, _WITH_COMMA)
    if mark is None:
        certain = ~matches(text, EITHER_WAY)
        point, comma = point & certain, comma & certain
    comma &= ~point | (mark == ",")
    numbers = np.full(len(text), np.nan)
    for chosen, others in ((point & ~comma, r"[^\d.eE-]"), (comma, r"[^\d,eE-]")):
        bare = pc.replace_substring_regex(text.filter(chosen), others, "")
        numbers[chosen] = pc.replace_substring(bare, ",", ".").cast(pa.float64()).to_numpy()
    return numbers
