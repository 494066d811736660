"""Training in a process of its own, which can be stopped at once and keeps torch away from the rig's threads.

The child reads its arguments as one line of JSON, and answers with a line for each report.
"""

import json
import os
import queue
import subprocess
import sys
import threading
from typing import IO, Any

from minimarket.core.errors import MinimarketError, Progress

_NICENESS = 10
"""A capture or a live camera comes first."""
_PATIENCE = 0.2
"""Seconds between two chances for `progress` to stop it."""


def train_apart(arguments: dict[str, Any], progress: Progress) -> None:
    """`minimarket.train(**arguments)`. Training resumes after a kill, so that is how `progress` stops it."""
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    command, report = [sys.executable, "-P", "-m", __name__], ("Starting", 0.0, 0.0)
    # In a session of its own, so that Ctrl-C reaches the console alone.
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, start_new_session=True
    ) as child:
        assert child.stdin and child.stdout
        reader = threading.Thread(target=_read, args=(child.stdout, lines), name="trainer")
        reader.start()
        try:
            print(json.dumps(arguments), file=child.stdin, flush=True)
            while True:
                try:
                    line = lines.get(timeout=_PATIENCE)
                except queue.Empty:
                    progress(*report)
                    continue
                if not line:
                    raise MinimarketError("Teaching was cut short, perhaps for lack of memory. Try again to go on.")
                if "progress" not in (answer := json.loads(line)):
                    break
                progress(*(report := answer["progress"]))
        finally:
            child.kill()
            reader.join()
    if answer["error"]:
        raise MinimarketError(answer["error"])


def _read(stream: IO[str], lines: queue.SimpleQueue[str]) -> None:
    for line in stream:
        lines.put(line if line.endswith("\n") else "")
    lines.put("")


def _child() -> None:
    from minimarket.console.wording import in_words

    answers, telling = os.fdopen(os.dup(1), "w"), threading.Lock()
    os.dup2(2, 1)  # Whatever a library prints must not pass for an answer.

    def tell(**answer: object) -> None:
        with telling:
            print(json.dumps(answer, default=float), file=answers, flush=True)

    def die_with_console() -> None:
        os.read(0, 1)
        os._exit(1)

    arguments = json.loads(sys.stdin.readline())
    threading.Thread(target=die_with_console, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
    try:
        from minimarket.pipeline.train import train

        train(**arguments, progress=lambda *report: tell(progress=report))
        tell(error=None)
    except Exception as error:
        tell(error=in_words(error))


if __name__ == "__main__":
    _child()
