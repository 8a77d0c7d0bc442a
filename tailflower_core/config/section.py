"""The base of every settings class, and the messages for settings that are wrong."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, Self, get_args

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from tailflower_core.errors import InputError, suggest


class Section(BaseModel):
    """Typed, frozen settings that refuse unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        serialize_by_alias=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], *, source: str = "", prefix: str = "") -> Self:
        """Validate `values`, or raise an `InputError` with a line for each wrong key."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            where = f"{source}: " if source else ""
            problems = (p for p in error.errors() if p["type"] != "default_factory_not_called")
            lines = (where + prefix + _explain(cls, problem) for problem in problems)
            raise InputError("\n".join(dict.fromkeys(lines))) from None

    @field_validator("*", mode="before")
    @classmethod
    def _keep_truth_values_from_numbers(cls, value: object, info: ValidationInfo) -> object:
        # YAML reads "yes" and "on" as true, which pydantic would take for the number 1.
        kinds = set(_leaves(cls.model_fields[str(info.field_name)].annotation))
        if isinstance(value, bool) and bool not in kinds and kinds & {int, float}:
            raise ValueError(f"needs a number, but is {str(value).lower()}.")
        return value


def _leaves(annotation: object) -> Iterator[object]:
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _leaves(argument)
    elif isinstance(annotation, type | str):
        yield annotation


def _section_in(annotation: object) -> type[BaseModel] | None:
    kinds = (kind for kind in _leaves(annotation) if isinstance(kind, type))
    return next((kind for kind in kinds if issubclass(kind, BaseModel)), None)


def _fields(section: type[BaseModel]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in section.model_fields.items()}


def _full_keys(section: type[BaseModel]) -> Iterator[str]:
    for name, field in _fields(section).items():
        yield name
        if inner := _section_in(field.annotation):
            yield from (f"{name}.{key}" for key in _full_keys(inner))


def _explain(root: type[BaseModel], problem: ErrorDetails) -> str:
    path = [str(part) for part in problem["loc"]]
    key, given = ".".join(path), problem["input"]
    section: type[BaseModel] = root
    annotation: object = None
    for part in path:
        section = _section_in(annotation) or section
        if part in _fields(section):
            annotation = _fields(section)[part].annotation

    match problem["type"]:
        case "extra_forbidden" | "invalid_key":
            homes = [full for full in _full_keys(root) if f".{full}".endswith(f".{path[-1]}")]
            if homes and not get_close_matches(path[-1], _fields(section), cutoff=0.8):
                return f'{key}: unknown key. Did you mean "{homes[0]}"?'
            if not section.model_fields:
                return f"{key}: unknown key. Remove it."
            return f"{key}: unknown key. {suggest(path[-1], _fields(section))}"
        case "literal_error":
            choices = [leaf for leaf in _leaves(annotation) if isinstance(leaf, str)]
            return f"{key}: {given!r} is not a choice. {suggest(given, choices)}"
        case "missing":
            return f"{key}: this key is needed. Add it."
        case "model_type" if inner := _section_in(annotation):
            keys = ", ".join(_fields(inner))
            return f"{key}: needs keys of its own ({keys}), but is {given!r}."
        case "value_error":
            reason = problem["msg"].removeprefix("Value error, ")
            return f"{key}: {reason}" if key else reason
    return f"{key}: {problem['msg'].removeprefix('Input ')}, but is {given!r}."
