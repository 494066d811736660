import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from minimarket.models import ops
from minimarket.models.ops import curves

CUBE = torch.cartesian_prod(*[torch.arange(8)] * 3)


@given(
    st.lists(st.sampled_from([1, 2, 40]), min_size=1, max_size=3), st.sampled_from([0.01, 3, 40]), st.integers(0, 99)
)
@pytest.mark.usefixtures("either_path")
def test_the_table_matches_a_dictionary_of_cells(sizes, spread, seed):
    torch.manual_seed(seed)
    points = ops.Points(spread * (torch.rand(sum(sizes), 3) - 0.5), tuple(sizes))
    voxels, cells = (
        ops.voxelise(points, 1),
        [tuple(row) for row in torch.column_stack([points.sample, points.xyz.floor()]).tolist()],
    )
    table = dict(zip(cells, voxels.parent.tolist(), strict=True))
    assert (
        sorted(table.values()) == list(range(len(voxels))) and [table[cell] for cell in cells] == voxels.parent.tolist()
    )
    around = voxels.around(torch.arange(1.0, len(voxels) + 1)[:, None], 3)[:, :, 0] - 1
    means, steps = voxels.mean(points.xyz), torch.cartesian_prod(*[torch.arange(-1, 2)] * 3).tolist()
    for (sample, x, y, z), row in table.items():
        assert around[row].tolist() == [table.get((sample, x + i, y + j, z + k), -1) for i, j, k in steps]
        assert torch.allclose(means[row], points.xyz[voxels.parent == row].mean(dim=0), atol=1e-5)
    assert torch.equal(voxels.coarser().parent[voxels.parent], ops.voxelise(points, 2).parent)
    for order in voxels.orders:
        assert torch.equal(voxels.sample[order], voxels.sample) and len(order.unique()) == len(voxels)


@pytest.mark.parametrize("far", [700, -1e6, 3e38])
def test_a_stray_point_gets_a_voxel_of_its_own_and_leaves_the_others_theirs(far):
    xyz = 0.02 * torch.rand(50, 3)
    alone = ops.voxelise(ops.Points(xyz, (50,)), 0.005)
    voxels = ops.voxelise(ops.Points(torch.cat([xyz, torch.tensor([[0, far, 0]])]), (51,)), 0.005)
    assert len(voxels) == len(alone) + 1 and len(voxels.coarser()) == len(alone.coarser()) + 1
    seen, expected = (own.to_children(own.around(torch.ones(len(own), 1), 3)) for own in (voxels, alone))
    assert torch.equal(seen[:50], expected) and seen[50].sum() == 1


@given(st.tuples(*[st.integers(0, 2**21 - 1)] * 3))
def test_z_order_interleaves_bits(cell):
    interleaved = "".join(map("".join, zip(*(f"{value:021b}" for value in cell), strict=True)))
    assert curves.z_order(torch.tensor([cell])).item() == int(interleaved, 2)


@pytest.mark.parametrize("corner", [(0, 0, 0), (8, 4096, 77_000), (131_064, 56, 1000)])
def test_consecutive_hilbert_cells_touch(corner):
    codes, order = curves.hilbert(CUBE + torch.tensor(corner), 17).sort()
    assert (codes.diff() == 1).all() and (CUBE[order].diff(dim=0).abs().sum(dim=1) == 1).all()


def test_a_code_without_its_last_three_bits_is_the_parents():
    cells = torch.randint(1 << 17, (200, 3))
    assert torch.equal(curves.hilbert(cells, 17) >> 3, curves.hilbert(cells >> 1, 16))
    assert torch.equal(curves.z_order(cells) >> 3, curves.z_order(cells >> 1))
