"""What importing minimarket does to the program that hosts it, and what it needs of the machine."""

import subprocess
import sys


def python(script, **environment):
    return subprocess.run([sys.executable, "-c", script], env=environment, check=True, capture_output=True, text=True)


def test_importing_leaves_the_environment_alone(tmp_path):
    python("import os; before = dict(os.environ); import minimarket; assert os.environ == before", HOME=str(tmp_path))


def test_kernels_are_compiled_and_cached_where_the_install_and_the_home_are_read_only(tmp_path):
    # Permissions do not bind root, so the process is told that it may write only in its temporary folder.
    script = f"""
import errno, os, sys
def writable(path): return os.path.abspath(path).startswith({str(tmp_path)!r})
def read_only(event, arguments):
    if event in ("os.mkdir", "open") and isinstance(arguments[0], str) and not writable(arguments[0]):
        if event == "os.mkdir" or arguments[2] & (os.O_WRONLY | os.O_RDWR):
            raise OSError(errno.EROFS, "Read-only file system")
sys.addaudithook(read_only)
access = os.access
os.access = lambda path, mode, **options: access(path, mode, **options) and (mode != os.W_OK or writable(path))
from minimarket.exchange.numbers import read_table
print(read_table(b"1 2").tolist())"""
    assert python(script, HOME="/home/robot", TMPDIR=str(tmp_path)).stdout.strip() == "[[1.0, 2.0]]"
    assert list(tmp_path.glob("minimarket-numba-*/**/*.nbi"))
