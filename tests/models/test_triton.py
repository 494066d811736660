import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_the_kernels_compile_for_an_a100_and_an_h100(tmp_path):
    # The interpreter, in which test_search runs them, accepts code that the compiler refuses.
    pytest.importorskip("triton")
    done = subprocess.run(
        [sys.executable, "-m", "tests.models.compile_triton", "80", "90"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    kernels = "farthest", "search", "search_features", "group_argmax"
    assert set(done.stdout.splitlines()) == {f"sm_{generation} {name}" for generation in (80, 90) for name in kernels}
