"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import errno
import sys

import typer

from minimarket.commands import bench, capturing, datasets, demonstration, exchange, learning
from minimarket.core.errors import MinimarketError

app = typer.Typer(
    help="From a barcoded item on a turntable to a model that finds it in a depth camera's picture.",
    epilog="Start with: minimarket demo --out demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for group in (demonstration, bench, capturing, datasets, learning, exchange):
    app.add_typer(group.app)

_EXTRAS = {
    "rig": ("open3d", "pyrealsense2", "serial", "zxingcpp"),
    "learn": ("torch", "onnx", "onnxruntime", "safetensors", "huggingface_hub", "skimage", "pycocotools"),
}
_REMEDIES = {
    errno.ENOENT: "Check the path.",
    errno.ENOSPC: "Free some space and run the command again.",
    errno.EACCES: "Check its permissions, or choose another place.",
    errno.EROFS: "Choose a place that can be written to.",
}


def main() -> None:
    try:
        app()
    except MinimarketError as error:
        sys.exit(str(error))
    except OSError as error:
        if error.errno is None:
            raise
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"{place}{error.strerror}. {_REMEDIES.get(error.errno, 'Check the path and the disk.')}")
    except ModuleNotFoundError as error:
        for extra, modules in _EXTRAS.items():
            if error.name in modules:
                sys.exit(f'This needs {error.name}. In minimarket\'s folder, run: pip install ".[{extra}]"')
        raise
