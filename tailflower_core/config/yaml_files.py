"""Reading YAML that people wrote."""

from pathlib import Path
from typing import Any

import yaml

from tailflower_core.errors import InputError

MAX_BYTES = 16 * 2**20
_MAX_NODES = 2_000_000


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which YAML would silently keep the last."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f'the key "{key.value}" stands twice', problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def parse_yaml(text: bytes | str, where: str) -> Any:
    try:
        value = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        rule = "Indent with plain spaces, not tabs, and put one after each colon"
        advice = rule if isinstance(error, yaml.scanner.ScannerError) else "Correct the YAML"
        raise InputError(f"{where}{line}: {error.problem}. {advice}.") from None
    except yaml.YAMLError:
        raise InputError(f"{where}: this is not UTF-8 text. Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{where}: {error}. Correct the YAML.") from None
    pending = [value]
    for _ in range(_MAX_NODES):
        if not pending:
            return value
        node = pending.pop()
        if isinstance(node, dict | list):
            pending.extend(node.values() if isinstance(node, dict) else node)
    raise InputError(f"{where}: it expands to over {_MAX_NODES:,} values. Check its aliases.")


def read_mapping(path: Path) -> dict[str, Any]:
    """Read a file of `key: value` lines."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Give the path of a YAML file.") from None
    if len(text) > MAX_BYTES:
        raise InputError(f"{path}: over {MAX_BYTES >> 20} MiB. Give the path of a YAML file.")
    values = parse_yaml(text, str(path))
    if not isinstance(values, dict):
        raise InputError(f'{path}: no "key: value" lines. Give the path of a YAML config.')
    return values


def dump_yaml(values: object) -> str:
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, default_flow_style=False)
