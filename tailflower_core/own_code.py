"""Finding the user's own `module:name`."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from tailflower_core.errors import InputError


def load_object(reference: str, key: str) -> Any:
    """Import `module:name` from the working folder or from an installed package."""
    module_name, _, name = reference.partition(":")
    module_name = module_name.removesuffix(".py")
    try:
        module = _import(module_name)
    except (ImportError, SyntaxError, ValueError, TypeError) as error:
        raise InputError(
            f"{key}: importing {module_name!r} failed ({error}). Put {module_name}.py in the "
            "working folder, or install its package."
        ) from error
    if not callable(getattr(module, name, None)):
        raise InputError(f"{key}: {module.__file__} has no function or class {name!r}. Add it.")
    return getattr(module, name)


def _import(module_name: str) -> ModuleType:
    # Last on the path, so that a server.py or client.py there never hides our packages.
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    file = Path.cwd() / f"{module_name}.py"
    if module_name not in ("server", "client", "strategies") or not file.is_file():
        return importlib.import_module(module_name)
    alias = f"_own_{module_name}"
    if getattr(sys.modules.get(alias), "__file__", None) != str(file):
        spec = importlib.util.spec_from_file_location(alias, file)
        assert spec is not None
        assert spec.loader is not None
        sys.modules[alias] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[alias])
    return sys.modules[alias]
