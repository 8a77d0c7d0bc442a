"""The failures that users see as a message. Each says where, what, and what to do."""

from collections.abc import Iterable
from difflib import get_close_matches

from tailflower_core.text import listing


class TailflowerError(Exception):
    """A failure that the command prints without a traceback."""

    exit_status = 1


class InputError(TailflowerError, ValueError):
    """A config, a file or an argument is wrong."""

    exit_status = 2


class RunError(TailflowerError, RuntimeError):
    """The input was accepted, but the run could not finish."""


def suggest(wrong: object, choices: Iterable[str]) -> str:
    """Name the nearest valid choice, if one is near, and list them all."""
    options = list(choices)
    nearest = get_close_matches(str(wrong).lower(), options, n=1, cutoff=0.5)
    listed = f"Choose from: {listing(options, most=20)}."
    return f'Did you mean "{nearest[0]}"? {listed}' if nearest else listed
