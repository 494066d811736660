"""Runs commands under caps, each in a fork of one process that has already paid for the imports.

It reads a JSON line for each command, and answers with a line of the exit status and standard error.
"""

import contextlib
import io
import itertools
import json
import os
import resource
import signal
import sys
import traceback
from pathlib import Path

from minimarket.cli import main


def run(words):
    sys.argv, status = ["minimarket", *words], 0
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(errors := io.StringIO()):
        try:
            main()
        except SystemExit as end:
            status = int(bool(end.code))
            print(end.code or "", file=errors)
        except Exception:
            status = 1
            traceback.print_exc()
    return status, errors.getvalue()


def confine(memory=None, seconds=None, file_bytes=None, killed_there=False, killed_at_rename=None):
    """`memory` is on top of what the process has, and `seconds` are the processor's, which others cannot use up."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if memory:
        memory += int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    for kind, cap in (("DATA", memory), ("CPU", seconds), ("FSIZE", file_bytes)):
        if cap:
            resource.setrlimit(getattr(resource, f"RLIMIT_{kind}"), (cap, cap))
    if killed_there:  # Python ignores this signal, so that the write fails as on a full disk. Now it kills, mid-write.
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    renames = itertools.count(1)

    def watch(event, _):
        if event == "os.rename" and next(renames) == killed_at_rename:
            signal.raise_signal(signal.SIGKILL)

    if killed_at_rename:
        sys.addaudithook(watch)


def run_forked(words, caps):
    reading, writing = os.pipe()
    if not (child := os.fork()):
        confine(**caps)
        status, errors = run(words)
        os.write(writing, errors.encode(errors="replace")[-60_000:])
        os._exit(status)
    os.close(writing)
    with os.fdopen(reading) as pipe:
        errors = pipe.read()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), errors


if __name__ == "__main__":
    for words, caps in map(json.loads, sys.stdin):
        print(json.dumps(run(words) if caps is None else run_forked(words, caps)), flush=True)
