"""The errors that are the user's to fix, in the user's words."""

import errno

from minimarket.core.errors import MinimarketError

_EXTRAS = {
    "rig": ("fastapi", "open3d", "pyrealsense2", "serial", "uvicorn", "zxingcpp"),
    "learn": ("torch", "onnx", "onnxruntime", "safetensors", "huggingface_hub", "skimage", "pycocotools"),
}
_REMEDIES = {
    errno.ENOENT: "Check the path.",
    errno.ENOSPC: "Free some space and run the command again.",
    errno.EACCES: "Check its permissions, or choose another place.",
    errno.EROFS: "Choose a place that can be written to.",
}


def explained(error: BaseException) -> str | None:
    """The cause and the remedy, or None for a fault of minimarket's own."""
    if isinstance(error, MinimarketError):
        return str(error)
    if isinstance(error, OSError) and error.errno is not None:
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror}. {_REMEDIES.get(error.errno, 'Check the path and the disk.')}"
    if isinstance(error, ModuleNotFoundError):
        for extra, modules in _EXTRAS.items():
            if error.name in modules:
                return f'This needs {error.name}. In minimarket\'s folder, run: pip install ".[{extra}]"'
    return None
