"""A run's networks as ONNX files, for programs that do not run Python."""

from pathlib import Path

from minimarket.core.errors import MinimarketError
from minimarket.core.files import FORMAT, PathLike, refuse_overwrite, write_bytes, write_json
from minimarket.pipeline.runs import open_run
from minimarket.pipeline.spotter.engine import BACKBONE, IDENTITY, OUTLINER
from minimarket.pipeline.spotter.identity import THRESHOLD, Identity
from minimarket.pipeline.spotter.recipe import NAME


def export_onnx(run: PathLike, out: PathLike, *, overwrite: bool = False) -> list[Path]:
    """Write the three networks, and `spotter.json` with the items in the order of the scores. Return the files."""
    opened = open_run(run)
    if opened.record.model != NAME:
        raise MinimarketError(
            f"{run}: is a {opened.record.model} run, and only {NAME} runs export. Train one of those."
        )
    names = Identity(opened.folder).names
    networks = [Path(out) / f"{name}.onnx" for name in (BACKBONE, OUTLINER, IDENTITY)]
    record = Path(out) / f"{NAME}.json"
    for file in (*networks, record):
        refuse_overwrite(file, overwrite)
    for file in networks:
        write_bytes(file, (opened.folder / file.name).read_bytes())
    items = [{"code": key, "name": name} for key, name in names.items()]
    write_json(record, {"format": FORMAT, "threshold": THRESHOLD, "items": items})
    return [*networks, record]
