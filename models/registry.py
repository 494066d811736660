"""The point networks by name. Nothing is imported until it is asked for.

Another package adds a network with an entry point in the group `minimarket.networks`. It names a class whose
first argument is `classes`; the other arguments, typed and with defaults, are its settings.
"""

import inspect
from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import TYPE_CHECKING, Any

import pydantic

if TYPE_CHECKING:
    from torch import nn

GROUP = "minimarket.networks"
_BUILT_IN = {
    "pointnet": "PointNet",
    "pointnet2": "PointNet2",
    "randlanet": "RandLANet",
    "pointweb": "PointWeb",
    "pointcnn": "PointCNN",
    "pointmlp": "PointMLP",
    "dgcnn": "DGCNN",
    "ptv3": "PTv3",
    "pointnext": "PointNeXt",
    "fpt": "FPT",
    "pointenet": "PointeNet",
    "hybrid": "Hybrid",
}
PAPERS = tuple(name for name in _BUILT_IN if name != "hybrid")
"""The eleven that the paper compares."""


def names() -> list[str]:
    return list(_entries())


def settings(name: str, given: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """All of a network's settings as plain JSON values: its defaults, overridden by `given`, which may be text."""
    return _checked(name, given).model_dump(mode="json")


def build(name: str, given: Mapping[str, Any] | None = None, classes: int = 2) -> "nn.Module":
    """A new network, which maps a `Batch` to a `Prediction`. A wrong name or setting is a ValueError."""
    return _load(name)(classes, **dict(_checked(name, given)))


def parameter_count(name: str) -> int:
    """With default settings and two classes. No weight is allocated."""
    import torch

    with torch.device("meta"):
        return sum(parameter.numel() for parameter in build(name).parameters())


def _entries() -> dict[str, EntryPoint]:
    ours = {name: EntryPoint(name, f"minimarket.models.{name}:{kind}", GROUP) for name, kind in _BUILT_IN.items()}
    return ours | {entry.name: entry for entry in entry_points(group=GROUP) if entry.name not in ours}


def _load(name: str) -> Any:
    entries = _entries()
    if name not in entries:
        raise ValueError(f'there is no network called "{name}". Choose one of {", ".join(entries)}.')
    try:
        return entries[name].load()
    except (ImportError, AttributeError) as error:
        if name in _BUILT_IN:
            raise
        raise ValueError(
            f'the network "{name}" ({entries[name].value}) does not load: {error}. Repair or uninstall its package.'
        ) from error


def _checked(name: str, given: Mapping[str, Any] | None) -> pydantic.BaseModel:
    _, *arguments = inspect.signature(_load(name), eval_str=True).parameters.values()
    fields: dict[str, Any] = {
        one.name: (
            Any if one.annotation is one.empty else one.annotation,
            ... if one.default is one.empty else one.default,
        )
        for one in arguments
        if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)
    }
    model = pydantic.create_model(name, __config__=pydantic.ConfigDict(extra="forbid", allow_inf_nan=False), **fields)
    try:
        return model.model_validate(dict(given or {}))
    except pydantic.ValidationError as error:
        faults = []
        for fault in error.errors():
            key, *place = fault["loc"]
            if key not in fields:
                faults.append(f'{name} has no setting "{key}" (its settings: {", ".join(fields) or "none"})')
            else:
                which = f", value {place[0] + 1}" if place and isinstance(place[0], int) else ""
                faults.append(f'{name}\'s setting "{key}"{which}: {fault["msg"].lower()}')
        raise ValueError("; ".join(faults) + ". Correct the network's settings.") from None
