"""YAML files that people type, checked against a pydantic model."""

import difflib
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import pydantic
import yaml

from minimarket.core.errors import MinimarketError

MAX_BYTES = 250_000
MAX_DEPTH = 20
MAX_VALUES = 20_000

_MOST_FAULTS = 20


class Settings(pydantic.BaseModel):
    """The base of every model that a user fills in: frozen, and a mistyped key is an error."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _name_mistyped_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and cls.model_config.get("extra") == "forbid":
            known = [field.alias or name for name, field in cls.model_fields.items()]
            faults = []
            for key in [key for key in given if key not in known][:_MOST_FAULTS]:
                close = difflib.get_close_matches(str(key).lower(), known, n=1)
                remedy = f'did you mean "{close[0]}"?' if close else f"the keys here are {', '.join(known)}"
                faults.append(f'unknown key "{key}" ({remedy})')
            if faults:
                raise ValueError("; ".join(faults))
        return given


S = TypeVar("S", bound=Settings)


class _TextLoader(yaml.SafeLoader):
    """Leaves values as text for the model to convert, so that a code or serial keeps its leading zeros."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    yaml_constructors: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        tag: build if tag is None or tag.endswith((":null", ":seq", ":map")) else yaml.SafeLoader.construct_scalar
        for tag, build in yaml.SafeLoader.yaml_constructors.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f'"{key.value}" is given twice', problem_mark=key.start_mark)
                seen.add(key.value)
        return node


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML file's keys, with every value as text, a list, a mapping or None."""
    if not path.is_file():
        raise MinimarketError(f"{path}: there is no such file. Check the path.")
    if path.stat().st_size > MAX_BYTES:
        raise MinimarketError(f"{path}: is larger than the limit of {MAX_BYTES:,} bytes. Give a YAML settings file.")
    try:
        data = path.read_bytes().replace("\xa0".encode(), b" ")  # As pasted from a web page.
        _check_size(path, data)
        content = yaml.load(data, _TextLoader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        tabs = " Indent with spaces, not tabs." if "\\t" in str(error.problem) else ""
        raise MinimarketError(f"{path}{line}: {error.problem}. Correct the YAML there.{tabs}") from None
    except (ValueError, OverflowError):
        raise MinimarketError(f"{path}: has a number or a \\U escape that is out of range. Correct the YAML.") from None
    except yaml.YAMLError:
        raise MinimarketError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    if not isinstance(content, dict | None):
        raise MinimarketError(f"{path}: should hold lines of `key: value`. Check that it is the right file.")
    return content or {}


def validate(kind: type[S], given: dict[str, Any], source: object) -> S:
    """`given` as a `kind`, or one error that names `source` and lists what is wrong."""
    try:
        return kind.model_validate(given)
    except pydantic.ValidationError as error:
        faults = []
        # A list whose only entry is at fault is also reported as empty.
        holders = {each["loc"][:depth] for each in error.errors() for depth in range(len(each["loc"]))}
        real = [each for each in error.errors() if each["type"] != "too_short" or each["loc"] not in holders]
        for fault in real[:_MOST_FAULTS]:
            place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in fault["loc"])
            cause = fault["msg"].removeprefix("Value error, ")
            cause = "has no value" if fault["input"] is None else "is missing" if fault["type"] == "missing" else cause
            value = f" (it is {fault['input']!r:.80})" if isinstance(fault["input"], str | int | float) else ""
            faults.append(f"{place}: {cause}{value}" if place else cause)
        raise MinimarketError(f"{source}: " + "\n  and ".join(faults) + ". Correct it and run again.") from None


def read_settings(path: Path, kind: type[S]) -> S:
    return validate(kind, read_yaml(path), path)


def _check_size(path: Path, data: bytes) -> None:
    """Measure the content as it would be once aliases are expanded, without building it."""
    endless = MAX_VALUES + 1, 0, 0
    sizes: dict[str | None, tuple[int, int, int]] = {}  # An anchor's values, characters and levels.
    opened: list[tuple[str | None, int, int]] = []
    values, characters, deepest = 0, 0, [0]
    for event in yaml.parse(data, _TextLoader):
        size = 0, 0, 0
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values, characters))
            deepest.append(0)
            sizes[event.anchor], size = endless, (1, 0, 0)  # Until it is closed, an alias would put it inside itself.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            size = 0, 0, deepest.pop() + 1
            sizes[anchor] = values - values_before, characters - characters_before, size[2]
        elif isinstance(event, yaml.ScalarEvent):
            size = sizes[event.anchor] = 1, len(event.value), 0
        elif isinstance(event, yaml.AliasEvent):
            size = sizes.get(event.anchor, size)
        values, characters, deepest[-1] = values + size[0], characters + size[1], max(deepest[-1], size[2])
        if len(opened) + size[2] > MAX_DEPTH or values > MAX_VALUES or characters > MAX_BYTES:
            raise MinimarketError(
                f"{path}: passes the limit of {MAX_DEPTH} levels, {MAX_VALUES:,} values or {MAX_BYTES:,} characters, "
                "with its aliases written out. Trim it."
            )
