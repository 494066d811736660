import shutil

import numpy as np
import pytest
import yaml
from scipy.spatial import KDTree

import minimarket
from minimarket.core.errors import MinimarketError
from minimarket.core.pictures import write_picture
from minimarket.pipeline.runs import open_run
from minimarket.pipeline.spotter.recipe import PARAMETERS
from minimarket.pipeline.synth import cutouts, distractors, scenes, textures
from tests.pipeline.spotter.conftest import BALLS, PLUM, write_balls

LEAST = {"views": 2, "examples": 25, "strangers": 25, "scenes": 8, "epochs": 3}


class Stop(Exception):
    pass


def stopping_at(stage, share):
    def progress(task, done, total):
        if task == stage and done / total >= share:
            raise Stop

    return progress


def names_found(run, table):
    return sorted(
        thing.name for thing in minimarket.load_run(run).find(table[0].color, table[0].depth, table[0].camera)
    )


def test_one_more_item_is_learnt_alone_and_the_run_works_throughout(run, table, tmp_path):
    grown, before = shutil.copytree(run, tmp_path / "run"), names_found(run, table)
    written = {file: file.stat().st_mtime_ns for file in (*grown.glob("examples-*"), grown / "outliner.onnx")}
    plum = write_balls(tmp_path / "new", PLUM)
    with pytest.raises(Stop):
        minimarket.train(plum, grown, progress=stopping_at("Telling the items apart", 0))
    assert names_found(grown, table) == before
    assert list(minimarket.train(plum, grown).record.items) == [*sorted(BALLS), "plum"]
    assert names_found(grown, table) == [*before, "plum"]
    assert written == {file: file.stat().st_mtime_ns for file in written}
    minimarket.train(plum, grown, progress=lambda *_: pytest.fail("trained again"))


def test_an_item_that_has_a_new_code_is_known_by_that_alone_and_stays_the_target(run, balls, table, tmp_path):
    dataset, grown = shutil.copytree(balls, tmp_path / "balls"), shutil.copytree(run, tmp_path / "run")
    minimarket.train(dataset, grown, target="cherry")
    (dataset / "cherry").rename(dataset / "5410126116953")
    with pytest.raises(Stop):
        minimarket.train(dataset, grown, progress=stopping_at("Studying the items", 0))
    assert names_found(grown, table) == ["cherry"] * 2
    assert set(minimarket.train(dataset, grown).record.items) == {"5410126116953", "lime", "big lime"}
    assert names_found(grown, table) == ["5410126116953"] * 2


def test_an_item_is_forgotten_once_it_is_removed_or_named_and_not_for_being_elsewhere(run, balls, tmp_path):
    dataset, shrunk = shutil.copytree(balls, tmp_path / "balls"), shutil.copytree(run, tmp_path / "run")
    with pytest.raises(MinimarketError, match="still has lime"):
        minimarket.train(dataset, shrunk, forget=["lime"])
    minimarket.remove_item(dataset, "cherry")
    shutil.rmtree(dataset / "lime")
    with pytest.raises(Stop):
        minimarket.train(dataset, shrunk, progress=stopping_at("Telling the items apart", 0))
    assert set(open_run(shrunk).record.items) == {"big lime", "lime"}
    minimarket.train(dataset, shrunk, forget=["Lime"])
    assert list(minimarket.load_run(shrunk).names) == ["big lime"]


def test_twins_are_listed_as_confused(run, tmp_path):
    twin = write_balls(tmp_path / "new", {"other cherry": ((201, 30, 40), 0.04)})
    confusions = minimarket.train(twin, shutil.copytree(run, tmp_path / "run")).metrics.scores["confusions"]
    assert {confusions[0]["item"], confusions[0]["taken_for"]} == {"cherry", "other cherry"}


def test_a_stopped_training_resumes_and_reports_only_its_target(balls, backbone, tmp_path):
    options = {"backbone": backbone, "recipe": LEAST, "target": "Big_Lime"}
    with pytest.raises(Stop):
        minimarket.train(balls, tmp_path, **options, progress=stopping_at("Learning outlines", 0.7))
    with pytest.raises(MinimarketError, match="unfinished"):
        minimarket.load_run(tmp_path)
    seen = []
    minimarket.train(balls, tmp_path, **options, progress=lambda *at: seen.append(at))
    assert "Studying the items" not in [task for task, *_ in seen]
    assert min(done for task, done, _ in seen if task == "Learning outlines") > 0.6
    assert list(minimarket.load_run(tmp_path).names) == ["big lime"]


def test_the_command_says_when_training_was_too_brief_and_notices_new_backgrounds(cli, balls, backbone, tmp_path):
    (tmp_path / "brief.yaml").write_text(yaml.safe_dump(LEAST | {"epochs": 1}))
    write_picture(tmp_path / "lab/bench.png", np.zeros((9, 9, 3), np.uint8))
    command = "train", balls, "--out", tmp_path / "run", "--backbone", backbone, "--recipe", tmp_path / "brief.yaml"
    assert "too rough" in cli(*command, "--backgrounds", tmp_path / "lab").stdout
    write_picture(tmp_path / "lab/wall.png", np.ones((9, 9, 3), np.uint8))
    assert "background_pictures" in cli(*command, "--backgrounds", tmp_path / "lab", fails=True).stderr
    shutil.rmtree(tmp_path / "lab")
    cli(*command)


def test_a_backbone_that_cannot_be_had_is_named_and_the_old_run_is_kept(cli, run, balls, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "empty"))
    kept = shutil.copytree(run, tmp_path / "run")
    message = cli("train", balls, "--out", kept, "--overwrite", fails=True).stderr
    assert "offline" in message and "--backbone" in message
    assert minimarket.load_run(kept).names


def test_the_listed_parameter_count_is_the_default_models():
    from minimarket.models.spotter.outliner import Outliner

    assert 22_056_576 + sum(weight.numel() for weight in Outliner(3 * 384).parameters()) == PARAMETERS


def test_a_close_up_shows_a_thing_at_its_true_size(balls):
    item = minimarket.open_dataset(balls)[0]
    (sprite,), props, widths = cutouts.item_sprites(item, 1, (0,)), scenes.make_props(8, (0,)), []
    for seed in range(40):
        frame, mask = scenes.close_up(np.random.default_rng(seed), sprite, props)
        if (depths := frame.depth[mask & (frame.depth > 0)]).size:
            widths.append(2 * (mask.sum() / np.pi) ** 0.5 * np.median(depths) / frame.camera.fx)
    whole = 2 * ((sprite.rgba[..., 3] > 127).sum() / np.pi) ** 0.5 / sprite.scale
    assert np.percentile(widths, 75) == pytest.approx(whole, rel=0.025)


def test_an_imitation_has_its_own_outline_and_the_colours_and_rough_size_of_its_model(balls):
    (cherry,) = cutouts.item_sprites(minimarket.open_dataset(balls / "cherry")[0], 1, (0,))
    for seed, stranger in enumerate(scenes.make_props(8, (0,)).strangers):
        one, again = (distractors.imitating(np.random.default_rng(seed), stranger, cherry) for _ in range(2))
        assert np.array_equal(one.rgba, again.rgba) and np.array_equal(one.rgba[..., 3], stranger.rgba[..., 3])
        assert np.median(one.rgba[one.rgba[..., 3] > 0][:, :3], axis=0) == pytest.approx((180, 27, 36), abs=30)
        assert 0.7 < one.breadth / cherry.breadth < 1.4


def test_a_stacked_thing_touches_the_one_below_and_is_higher(balls):
    (sprite,), props = cutouts.item_sprites(minimarket.open_dataset(balls)[0], 1, (0,)), scenes.make_props(8, (0,))
    rises = []
    for seed in range(20):
        stage = scenes._Stage(np.random.default_rng(seed), 224, 500, 0.9, np.radians(30))
        stage.flat(props.surfaces[0], stage.origin, (-9, 9, -9, 9), False)
        stage.stand(sprite, stage.origin, False)
        stage.stack(sprite, False)
        canvas = stage.canvas
        below, above = (canvas.lens.rays()[canvas.owner == n] * canvas.depth[canvas.owner == n, None] for n in (1, 2))
        assert KDTree(below).query(above)[0].min() < 0.03
        rises.append((above.mean(axis=0) - below.mean(axis=0)) @ stage.up)
    assert np.median(rises) == pytest.approx(2 * BALLS["big lime"][1], rel=0.4)


def test_scenes_follow_from_their_seed_and_show_the_users_workplace(balls, tmp_path):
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
