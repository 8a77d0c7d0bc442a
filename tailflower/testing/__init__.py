"""A small federation on the real ServerApp and ClientApp, for tests of how rounds behave."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tailflower.testing.federation import Federation

__all__ = ["Federation"]


def __getattr__(name: str) -> Any:
    if name != "Federation":
        raise AttributeError(f"module 'tailflower.testing' has no attribute {name!r}")
    from tailflower.shadowing import check_nothing_is_in_the_way

    check_nothing_is_in_the_way()
    from tailflower.testing.federation import Federation

    return Federation
