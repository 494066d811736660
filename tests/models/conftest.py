import os
from contextlib import nullcontext
from importlib.util import find_spec

import pytest
import torch

from tests.models.paths import taking

GPU = torch.cuda.is_available()

INTERPRETED = find_spec("triton") and os.environ.get("TRITON_INTERPRET") == "1"
NEEDS_TRITON = pytest.mark.skipif(not INTERPRETED, reason="Triton's interpreter is not available")
PATHS = ["kernels", "plain torch", *(["cuda", "plain torch on cuda"] if GPU else [])]


@pytest.fixture(autouse=True)
def one_seeded_thread():
    # These tensors are small, and on a busy machine two threads spend their time waiting for each other.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


def take(path):
    with taking(path), torch.device("cuda") if "cuda" in path else nullcontext():
        yield path


@pytest.fixture(scope="module", params=PATHS)
def either_path(request):
    """As the CPU runs it, in the plain torch that other devices get, and on a GPU if there is one."""
    yield from take(request.param)


@pytest.fixture(scope="module", params=PATHS if GPU else [*PATHS, pytest.param("interpreter", marks=NEEDS_TRITON)])
def every_path(request):
    """With no GPU, the Triton kernels run in Triton's interpreter."""
    yield from take(request.param)
