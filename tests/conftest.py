import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers

from minimarket.core.machine import tune_for_torch

tune_for_torch()
if not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this once, when any test's imports first bring it in.

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")
# Hypothesis also draws on the constants of whichever of our modules are loaded, which depends on the earlier tests.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(autouse=True)
def seeded():
    """torch's and OpenCV's own generators would start anywhere, or wherever the test before had left them."""
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(0)
    if cv2 := sys.modules.get("cv2"):
        cv2.setRNGSeed(0)


@pytest.fixture(scope="session", autouse=True)
def own_state_folder(tmp_path_factory):
    """The console keeps its token there, and the tests must leave the user's alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("MINIMARKET_TEST_DATA")
    if not folder:
        pytest.skip("MINIMARKET_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def format_1(tmp_path_factory):
    """A folder with a small dataset, calibration, chunks, samples and point network's run. Read only."""
    shutil.unpack_archive(Path(__file__).parent / "fixtures/format-1.zip", folder := tmp_path_factory.mktemp("format"))
    return folder


@pytest.fixture(scope="session")
def cli():
    """Run the command as a user would. With `fails`, it must exit non-zero; it must never show a traceback."""

    def run(*words, fails=False, cwd=None):
        command = [sys.executable, "-m", "minimarket", *map(str, words)]
        result = subprocess.run(command, capture_output=True, text=True, cwd=cwd, stdin=subprocess.DEVNULL)
        assert "Traceback" not in result.stderr, result.stderr
        assert (result.returncode != 0) == fails, result.stderr
        return result

    return run
