"""Every network is one function, whichever path its operators take."""

import pytest
import torch

from minimarket.models import ops, registry
from tests.models.clouds import batch_of, jars, rounded
from tests.models.paths import settled, taking

SMALL = {"centres": (6, 4, 3, 2), "members": 4, "radii": (0.03, 0.06, 0.2, 0.4), "voxel": 0.04}
STEP = 1 / 64
SAMPLE = rounded(jars(24, count=1), STEP)


@pytest.fixture(scope="module", params=[*registry.PAPERS, "hybrid"])
@torch.no_grad()
def on_the_cpu(request):
    settings = {key: SMALL[key] for key in SMALL.keys() & registry.settings(request.param)}
    network = settled(request.param, settings, batch_of(SAMPLE))
    return network, network(batch_of(SAMPLE)).logits


def test_the_sample_has_ties_at_the_edge_of_its_neighbourhoods():
    batch = batch_of(SAMPLE)
    gaps = ops.squared_lengths(ops.offsets(batch, batch, ops.nearest(batch, batch, SMALL["members"] + 1)))
    assert (gaps[:, -1] == gaps[:, -2]).sum() >= 4


@pytest.mark.parametrize("path", ["plain torch", "cuda" if torch.cuda.is_available() else "interpreter"])
def test_every_path_gives_the_cpus_logits(on_the_cpu, path):
    if path == "interpreter":
        pytest.importorskip("triton")
    network, expected = on_the_cpu
    where = "cuda" if path == "cuda" else "cpu"
    with taking(path), torch.no_grad():
        logits = network.to(where)(batch_of(SAMPLE).to(where)).logits.cpu()
    assert expected.std(dim=0).min() > 1e-3
    torch.testing.assert_close(logits, expected, atol=1e-3 * float(expected.std(dim=0).mean()), rtol=0)
