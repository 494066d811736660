import pytest
import torch

import minimarket
from tests.pipeline.made_up import RED, TINY, write_dataset


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Three items of 5 steps and 2 light levels, 600 points a view."""
    return write_dataset(tmp_path_factory.mktemp("dataset"))


@pytest.fixture(scope="session")
def chunks(dataset, tmp_path_factory):
    out = tmp_path_factory.mktemp("chunks")
    minimarket.chunk(dataset, out, points=256)
    return out


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """Tiny networks gain nothing from threads, and crawl with them on a busy machine."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        yield
    torch.set_num_threads(before)


@pytest.fixture(scope="session")
def trained(chunks, tmp_path_factory):
    return minimarket.train(chunks, tmp_path_factory.mktemp("run"), target=RED, recipe=TINY, epochs=6)
