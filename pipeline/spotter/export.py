"""A run's networks as ONNX files, for programs that do not run Python."""

from pathlib import Path

from minimarket.core.errors import MinimarketError
from minimarket.core.files import FORMAT, PathLike, refuse_overwrite, write_bytes, write_json
from minimarket.core.partial import together
from minimarket.pipeline.runs import open_run
from minimarket.pipeline.spotter.identity import THRESHOLD, Identity
from minimarket.pipeline.spotter.recipe import NAME
from minimarket.pipeline.spotter.runtime import BACKBONE, IDENTITY, OUTLINER
from minimarket.pipeline.spotter.store import Store


def export_onnx(run: PathLike, out: PathLike, *, overwrite: bool = False) -> list[Path]:
    """Write the three networks, each item's print, and `spotter.json` with the items in order. Return the files."""
    opened = open_run(run)
    if opened.record.model != NAME:
        raise MinimarketError(
            f"{run}: is a {opened.record.model} run, and only {NAME} runs export. Train one of those."
        )
    identity = Identity(opened.folder)
    items = [
        {"code": key, "name": name, "print": Store(opened.folder).print_file(key).name, "legible": legible}
        for (key, name), legible in zip(identity.names.items(), identity.legible, strict=True)
    ]
    copied = [Path(out) / f"{name}.onnx" for name in (BACKBONE, OUTLINER, IDENTITY)]
    copied += [Path(out) / str(item["print"]) for item in items]
    record = Path(out) / f"{NAME}.json"
    for file in (*copied, record):
        refuse_overwrite(file, overwrite)
    with together([*copied, record]) as (*hidden, hidden_record):
        for file in hidden:
            write_bytes(file, (opened.folder / file.name).read_bytes())
        write_json(hidden_record, {"format": FORMAT, "threshold": THRESHOLD, "items": items})
    return [record, *copied]
