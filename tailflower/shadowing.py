"""Our packages have plain names, which a Flower user's own `server.py` or `client.py` can hide."""

from importlib.util import find_spec
from pathlib import Path

_PACKAGES = ("server", "client", "strategies")


def check_nothing_is_in_the_way() -> None:
    ours = Path(__file__).resolve().parent.parent
    for name in _PACKAGES:
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve() != ours / name / "__init__.py":
            raise ImportError(
                f"{spec.origin} hides Tailflower's own package {name!r}. Rename it, or start "
                "Python with -P, which keeps the script's folder off the import path. "
                "The tailflower command is not affected."
            )
