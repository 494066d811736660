"""The errors that are the user's to fix, in the user's words."""

import errno

from minimarket.core.errors import MinimarketError
from minimarket.pipeline.out_of_memory import exhausted_memory

_EXTRAS = {
    "rig": ("fastapi", "open3d", "pyrealsense2", "serial", "uvicorn", "zxingcpp"),
    "learn": ("torch", "onnx", "onnxruntime", "safetensors", "huggingface_hub", "skimage", "pycocotools"),
}
_REMEDIES = {
    errno.ENOENT: "Check the path.",
    errno.ENOSPC: "Free some space and run the command again.",
    errno.EDQUOT: "Free some space and run the command again.",
    errno.EFBIG: "This disk takes no file so large. Choose another place.",
    errno.EACCES: "Check its permissions, or choose another place.",
    errno.EROFS: "Choose a place that can be written to.",
}
_OUT_OF_MEMORY = {
    "host": "There is not enough memory. Close other programs, or give a smaller input, batch_size or --workers.",
    "gpu": "The GPU is out of memory. Close other programs that use it. To train, lower batch_size in a --recipe; "
    "to segment or evaluate, pass --device cpu.",
}


def explained(error: BaseException) -> str | None:
    """The cause and the remedy, or None for a fault of minimarket's own."""
    from concurrent.futures import BrokenExecutor

    from minimarket.core.files import composed

    if isinstance(error, MinimarketError):
        return str(error)
    if isinstance(error, OSError) and error.errno is not None:
        place = f"{name}: " if (name := error.filename2 or error.filename) else ""  # A copy's second is its target.
        return f"{place}{error.strerror}. {_REMEDIES.get(error.errno, 'Check the path and the disk.')}"
    if isinstance(error, UnicodeEncodeError) and error.encoding == "utf-8":
        name = composed(error.object[max(error.start - 100, 0) : error.end + 100])
        return f"{name}: this name is not UTF-8. Rename the file or folder."
    if isinstance(error, RuntimeError) and "no locator available" in str(error):
        return "There is nowhere to keep compiled code. Set NUMBA_CACHE_DIR to a folder that can be written to."
    if full := exhausted_memory(error):
        return _OUT_OF_MEMORY[full]
    if isinstance(error, BrokenExecutor):
        return "A worker process was stopped, perhaps for lack of memory. Run the command again with fewer --workers."
    if isinstance(error, ModuleNotFoundError):
        for extra, modules in _EXTRAS.items():
            if error.name in modules:
                return f'This needs {error.name}. In minimarket\'s folder, run: pip install ".[{extra}]"'
    return None
