import numpy as np
import pytest
from scipy.spatial import KDTree

import minimarket
from minimarket.core.pictures import write_picture
from minimarket.pipeline.synth import cutouts, scenes, textures
from tests.pipeline.spotter.conftest import BALLS, balls  # noqa: F401


def test_a_stacked_thing_touches_the_one_below_and_is_higher(balls):  # noqa: F811
    (sprite,), props = cutouts.item_sprites(minimarket.open_dataset(balls)[0], 1, (0,)), scenes.make_props(8, (0,))
    rises = []
    for seed in range(20):
        stage = scenes.Stage(np.random.default_rng(seed), 224, 500, 0.9, np.radians(30))
        stage.flat(props.surfaces[0], stage.origin, (-9, 9, -9, 9), False)
        stage.stand(sprite, stage.origin, False)
        stage.stack(sprite, False)
        canvas = stage.canvas
        below, above = (canvas.lens.rays()[canvas.owner == n] * canvas.depth[canvas.owner == n, None] for n in (1, 2))
        assert KDTree(below).query(above)[0].min() < 0.03
        rises.append((above.mean(axis=0) - below.mean(axis=0)) @ stage.up)
    assert np.median(rises) == pytest.approx(2 * BALLS["big lime"][1], rel=0.4)


def test_scenes_follow_from_their_seed_and_show_the_users_workplace(balls, tmp_path):  # noqa: F811
    write_picture(tmp_path / "bench.png", np.full((90, 120, 3), (255, 0, 255), np.uint8))
    items = [cutouts.item_sprites(item, 2, (0,)) for item in minimarket.open_dataset(balls)]

    def compose(workplace):
        props = scenes.make_props(8, (0,), workplace)
        return [scenes.scene(np.random.default_rng(seed), items, props, 112) for seed in range(30)]

    def vivid(made):
        backgrounds = np.concatenate([frame.color[owner == 0] for frame, owner in made]).astype(int)
        return (np.ptp(backgrounds, axis=1) > 150).mean()

    plain = compose([])
    for (frame, owner), (again, _) in zip(plain, compose([]), strict=True):
        assert np.array_equal(frame.color, again.color) and np.array_equal(frame.depth, again.depth)
        assert np.isfinite(frame.depth).all() and (frame.depth[owner > 0] >= 0).all()
    assert vivid(compose(textures.workplace_photos(tmp_path))) > vivid(plain) + 0.1
