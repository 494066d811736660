import pytest
import torch

from minimarket.models.ops import device


@pytest.fixture(autouse=True)
def one_seeded_thread():
    # These tensors are small, and on a busy machine two threads spend their time waiting for each other.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="class", params=["kernels", "plain torch"])
def either_path(request):
    """Run once as the CPU does, and once by the path that a GPU takes."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param != "kernels":
            patch.setattr(device, "has_kernels", lambda tensor: False)
        yield
