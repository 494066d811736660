"""What the folder and file names of the published MiniMarket80 say."""

import re
from functools import cache
from importlib.resources import files
from pathlib import Path

from minimarket.core.code import as_code
from minimarket.core.settings import read_yaml

_COUNTS = re.compile(r"_1200(_[0-9]{3,6})?_?$")
_CODE = re.compile(r"(?:^|[_ -])([0-9]{8,14})(?:$|[_ -])")
_SHOT = re.compile(r"angle_([0-9]{1,4})_light_([0-9]{1,4})_.*?(cam[0-9]{1,3})\.", re.IGNORECASE)


@cache
def published_codes() -> dict[str, str | None]:
    return read_yaml(Path(str(files("minimarket.exchange") / "minimarket80.yaml")))


def identify(folder: str) -> tuple[str | None, str] | None:
    """The code, if there is one, and the name of the item in this folder; None if its name tells neither."""
    names = {_plain(name): (code, name) for name, code in published_codes().items()}
    if (found := _CODE.search(folder)) and (code := as_code(found[1])):
        name = _COUNTS.sub("", f"{folder[: found.start()]} {folder[found.end() :]}".strip())
        return code, name or next((name for other, name in names.values() if other == code), "")
    return names.get(_plain(_COUNTS.sub("", folder)))


def shots(names: list[str]) -> list[tuple[str, int, int]] | None:
    """Each file's camera, step and light, if all are named as the authors' `angle_32_light_4_noise_1_cam7.pcd`."""
    found = [match for name in names if (match := _SHOT.search(name))]
    steps = {angle: step for step, angle in enumerate(sorted({int(match[1]) for match in found}))}
    parsed = [(match[3].lower(), steps[int(match[1])], int(match[2])) for match in found]
    return parsed if len(set(parsed)) == len(names) else None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()
