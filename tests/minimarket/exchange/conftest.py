import pytest

from minimarket.rig.sim.groceries import built_in
from minimarket.rig.sim.products import catalogue
from minimarket.rig.sim.things import put_down
from minimarket.rig.sim.world import World
from tests.rig.capture.small import record, small_config


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A jar in two poses, and a box. Read only."""
    folder, (jar, _, box) = tmp_path_factory.mktemp("shop"), catalogue(3)
    for product, pose in ((jar, 1), (jar, 2), (box, 1)):
        world = World(small_config(steps=6 if pose == 1 else 2, levels=(1.0,)), built_in(product.code))
        world.item_pose = put_down(world.item, pose)
        record(world, folder, code=product.code, name=product.name, pose=pose)
    return folder
