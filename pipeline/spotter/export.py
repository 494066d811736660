"""A run with only what finding needs: ONNX networks and galleries. `load_run` opens it too."""

from pathlib import Path

from minimarket.core.errors import MinimarketError
from minimarket.core.files import PathLike, refuse_overwrite, write_bytes, write_json
from minimarket.core.partial import together
from minimarket.pipeline.runs import RECORD, open_run
from minimarket.pipeline.spotter.catalogue import MANIFEST, Catalogue
from minimarket.pipeline.spotter.opening import current_layout
from minimarket.pipeline.spotter.projection import PROJECTION
from minimarket.pipeline.spotter.runtime import BACKBONE
from minimarket.pipeline.spotter.training.recipe import NAME


def export_onnx(run: PathLike, out: PathLike, *, overwrite: bool = False) -> list[Path]:
    """Write the two networks, each item's gallery, and `spotter.json`, which lists them. Return the files."""
    opened = open_run(run)
    if opened.record.model != NAME:
        raise MinimarketError(
            f"{run}: is a {opened.record.model} run, and only {NAME} runs export. Train one of those."
        )
    with current_layout(opened) as (folder, manifest):
        Catalogue.read(folder, manifest)  # A damaged run is refused here, and not on the robot.
        sources = [
            opened.folder / f"{BACKBONE}.onnx",
            *(folder / name for name in (PROJECTION, *sorted(manifest.files()))),
        ]
        files = [Path(out) / name for name in (*(source.name for source in sources), RECORD, MANIFEST)]
        for file in files:
            refuse_overwrite(file, overwrite)
        with together(files) as (*copies, record, listing):
            for source, copy in zip(sources, copies, strict=True):
                write_bytes(copy, source.read_bytes())
            write_json(record, opened.record)
            write_json(listing, manifest)
    return [files[-1], *files[:-1]]
