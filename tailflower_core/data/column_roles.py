"""Decide what a table's column is: numbers, categories, or nothing to learn from."""

import re
from collections.abc import Sequence
from enum import Enum

import numpy as np
import pyarrow.compute as pc

from tailflower_core.data.cells import EITHER_WAY, Cells, matches
from tailflower_core.data.names import key_of, quoted

_FEW = 20
"""No more different values than this are categories, whatever they look like."""
_IDENTIFIER = re.compile(
    r"(.* )?(id|uuid|guid|identifier|mrn|ssn|nr|nhs number)|id .*"
    r"|unnamed \d+|index( level \d+)?|idx"
    r"|(first |last |full |sur|file ?|user ?|patient )?name|e ?mail"
    r"|pid|patient|subject|participant"
    r"|(patient|subject|participant|record|case|sample|customer|user|row|serial|account)"
    r" ?(id|no|nr|num|number|code)"
)
_SITE = re.compile(r"(site|hospital|clinic|centre|center|institution|client)( (name|code|no))?")
_DATE_NAME = re.compile(r"\b(date|dob|timestamp)\b")
_DATE = (
    r"(?i)^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}"
    r"|\d\d?[ -](jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ -](\d\d){1,2}"
    r"|[a-z]{3,9} \d\d?, \d{4})([ T].*)?$"
)
_QUANTITY = (
    r"^(-?[$€£¥] ?-?[\d.,]+|-?[\d.,]+( ?[%$€£¥°]| \pL[\pL/]{0,5}|[kmcµ]?[gml])|\([\d.,]+\))$"
)


class Role(Enum):
    """The values say why a column is not a feature."""

    NUMBER = "numbers"
    CATEGORY = "categories"
    IDENTIFIER = "an identifier or free text"
    SITE = "the site's name"
    DATE = "dates"
    EMPTY = "empty"


class NotANumberError(ValueError):
    """A cell of a column of numbers holds something else."""

    def __init__(self, cells: Cells, name: str) -> None:
        self.row = int(cells.strays().argmax())
        word = cells.word(self.row)
        if re.match(EITHER_WAY, word):
            fault = "whose comma may mark decimals or thousands. Write it with a decimal point"
        else:
            fault = "which is not a number. Write a bare number, or leave the cell empty"
        super().__init__(f"column {quoted(name)} holds {quoted(word)}, {fault}")


def role_by_name(name: str) -> Role | None:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][A-Za-z])", " ", name)
    for words in map(_words_of, (name, spaced)):
        if _IDENTIFIER.fullmatch(words):
            return Role.IDENTIFIER
        if _SITE.fullmatch(words):
            return Role.SITE
    return None


def role_by_values(name: str, cells: Cells, file_starts: Sequence[int]) -> Role:
    """Raises `NotANumberError` instead of letting a slip turn numbers into categories."""
    numbers, strays = int((~np.isnan(cells.numbers)).sum()), cells.strays()
    if not strays.any():
        if not numbers:
            return Role.EMPTY
        if _DATE_NAME.search(_words_of(name)) and np.nanmin(cells.numbers) >= 10_000:
            return Role.DATE  # A spreadsheet's day numbers, or 20240131.
        parts = np.split(cells.numbers, file_starts[1:])
        if _is_serial(cells.numbers) or all(_is_serial(part) for part in parts):
            return Role.IDENTIFIER
        return Role.NUMBER
    assert cells.words is not None
    tally = pc.value_counts(cells.words.filter(strays))
    words, counts = tally.field("values"), tally.field("counts").to_numpy()
    different_numbers = len(np.unique(cells.numbers[~np.isnan(cells.numbers)]))
    different = len(words) + different_numbers
    filled = numbers + counts.sum()
    if counts[matches(words, _DATE)].sum() > filled / 2:
        return Role.DATE
    # Codes such as 0, 1, 2, "3+" are few, and each word among them recurs.
    codes = different <= _FEW and counts.min() >= 3
    quantities = counts[matches(words, _QUANTITY)].sum() if different > _FEW else 0
    unclear = counts[matches(words, EITHER_WAY)].sum()
    measured = numbers + quantities > filled / 2 or different_numbers > max(_FEW, len(words))
    if (measured and not codes) or numbers + unclear == filled:
        raise NotANumberError(cells, name)
    unique = different == filled >= 10 or (different > _FEW and different > filled / 2)
    return Role.IDENTIFIER if unique else Role.CATEGORY


def follows_the_file(cells: Cells, file_starts: Sequence[int]) -> bool:
    """Whether each of several files has one value of its own throughout."""
    if len(file_starts) < 2:
        return False
    values = cells.text() if cells.words is not None else cells.numbers
    seen = set()
    for start, end in zip(file_starts, [*file_starts[1:], len(values)], strict=True):
        if end - start < 2 or len(different := pc.unique(values[start:end])) > 1:
            return False
        seen.add(different[0].as_py())
    return len(seen) == len(file_starts)


def all_different_and_whole(numbers: np.ndarray) -> bool:
    return (
        len(numbers) >= _FEW
        and all((part == part.round()).all() for part in (numbers[:100], numbers))
        and all(len(np.unique(part)) == len(part) for part in (numbers[:1000], numbers))
    )


def _words_of(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", key_of(name)))


def _is_serial(numbers: np.ndarray) -> bool:
    """Different whole numbers that count the rows, run in order, or are too long to be amounts."""
    if not all_different_and_whole(numbers):
        return False
    dense = np.ptp(numbers) < 1.5 * len(numbers)
    return bool(dense or (np.diff(numbers) > 0).all() or numbers.min() >= 1e8)
