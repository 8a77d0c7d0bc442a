"""The pytest plugin. It loads in every pytest run, so it imports nothing heavy until it is used."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tailflower.testing.federation import Federation


@pytest.fixture
def federation(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., "Federation"]]:
    """Makes `tailflower.testing.Federation`s, and closes them after the test."""
    from tailflower.testing import Federation

    base, numbers = tmp_path_factory.mktemp("federation"), itertools.count(1)
    with ExitStack() as stack:

        def make(**settings: Any) -> Federation:
            settings.setdefault("out", base / f"run-{next(numbers)}")
            return stack.enter_context(Federation(**settings))

        yield make
