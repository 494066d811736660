from benchmarks.real_drivers import capture, shown
from minimarket.rig.config import RigConfig
from tests.rig.drivers.helpers import QUICK

SMALL = {"driver": "sim", "depth": "424x240", "color": "424x240", "fps": 60}


def test_a_capture_through_the_real_drivers_files_each_view_under_the_step_and_level_it_shows(tmp_path):
    config = RigConfig(
        plan={"steps": 5},
        cameras=[{"name": f"c{n}", "serial": f"whole-{n}", "placement": {"azimuth": 100 * n}} | SMALL for n in (0, 1)],
        table={"driver": "sim"} | QUICK,
        light={"driver": "sim"},
    )
    item, world, _ = capture(config, tmp_path)
    assert len({(view.camera, view.step, view.level) for view in item.views}) == len(item.views) == 30
    assert [shown(item, view, world) for view in item.views] == [(view.step, view.level) for view in item.views]
