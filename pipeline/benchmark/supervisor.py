"""Run a row in a process of its own, so that its memory is its own and its death is a result."""

import os
import signal
import subprocess
import sys

import msgspec

from minimarket.core.errors import Progress
from minimarket.pipeline.benchmark.records import Folder, Row

LOG = "log.txt"
_WORKER = "minimarket.pipeline.benchmark"


def supervise(folder: Folder, row: Row, progress: Progress) -> None:
    name = row.job.name
    folder.save_row(row)
    # Unlike multiprocessing, this does not import the caller's script again.
    command = [sys.executable, "-P", "-m", _WORKER, str(folder.path), str(folder.chunks.parent), name]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with (
        (log := folder.results(name) / LOG).open("wb") as errors,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors, env=environment
        ) as child,
    ):
        for line in child.stdout or ():
            if line.startswith(b'["'):  # A library may print as it is imported.
                task, done, total = msgspec.json.decode(line)
                progress(f"{name}: {task.lower()}", done, total)
        code = child.wait()
    if (left := folder.row(name) or row).status == "unfinished":
        if code < 0:
            hint = " The system does that when memory runs out." if -code == signal.SIGKILL else ""
            left.status, left.note = "killed", f"It was ended by signal {-code} ({signal.strsignal(-code)}).{hint}"
        else:
            left.status, left.note = "failed", f"It ended with status {code}. See {log.relative_to(folder.path)}."
        folder.save_row(left)
