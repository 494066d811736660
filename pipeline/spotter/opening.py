"""Open a spotter run of either layout."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from minimarket.core.errors import MinimarketError
from minimarket.pipeline.runs import Run
from minimarket.pipeline.spotter import format_1
from minimarket.pipeline.spotter.catalogue import MANIFEST, Manifest, read_manifest
from minimarket.pipeline.spotter.runtime import SHIPPED_SEGMENTER


@contextmanager
def current_layout(run: Run) -> Iterator[tuple[Path, Manifest]]:
    """The folder with the manifest's files, and the manifest. A format 1 run is left as it is, and migrated aside."""
    if (run.folder / MANIFEST).is_file():
        yield run.folder, read_manifest(run.folder)
    elif format_1.is_format_1(run.folder) and (run.folder / "identity.onnx").is_file():
        with tempfile.TemporaryDirectory() as scratch:
            shutil.copyfile(SHIPPED_SEGMENTER, Path(scratch) / SHIPPED_SEGMENTER.name)
            yield (
                Path(scratch),
                format_1.write_migrated(
                    run, Manifest(config=format_1.CONFIG, segmenter=SHIPPED_SEGMENTER.name), Path(scratch)
                ),
            )
    else:
        raise MinimarketError(f"{run.folder}: its training is unfinished. Run the same `minimarket train` again.")
