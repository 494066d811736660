import json

import numpy as np
import pytest
import trimesh
import yaml
from pycocotools import mask as runs
from pycocotools.coco import COCO

import minimarket
from benchmarks.bop_poses import misfits
from minimarket.core.cloud import Cloud
from minimarket.core.errors import MinimarketError
from minimarket.core.pcd import write_pcd
from minimarket.core.pictures import read_color, read_values
from minimarket.dataset.item import open_dataset, open_item
from minimarket.exchange.labelled import split_views
from minimarket.exchange.layouts import polygon
from minimarket.pipeline.result import Result, make_things
from minimarket.rig.sim.groceries import built_in
from tests.pipeline.made_up import COLORS
from tests.rig.capture.small import CODE, distances

# pycocotools' own `decode`, which only these tests call, uses a part of NumPy that is on its way out.
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning:pycocotools")

OPTIONS = {"scenes": 4, "size": 256}


def iou(one, other):
    return (one & other).sum() / (one | other).sum()


def filled(corners, height, width):
    return runs.decode(runs.frPyObjects([corners.ravel().tolist()], height, width))[..., 0] > 0


@pytest.fixture(scope="module")
def bop(shop, tmp_path_factory):
    return minimarket.export_scenes(shop, tmp_path_factory.mktemp("bop"), "bop", **OPTIONS).folder


def instances(scene):
    truths, details, cameras = (
        json.loads((scene / f"scene_{x}.json").read_text()) for x in ("gt", "gt_info", "camera")
    )
    for image, listed in truths.items():
        for at, truth in enumerate(listed):
            masks = [read_values(scene / x / f"{int(image):06d}_{at:06d}.png") > 0 for x in ("mask", "mask_visib")]
            yield int(image), truth | details[image][at] | cameras[image], *masks


def test_the_mesh_is_closed_and_lies_on_the_item(shop, tmp_path):
    mesh = trimesh.load(minimarket.export_item(shop, tmp_path / "jar.ply", item=CODE, voxel=0.003), process=False)
    assert np.median(distances(built_in(CODE), mesh.vertices)) < 0.001
    assert mesh.volume == pytest.approx(trimesh.Trimesh(built_in(CODE).vertices).convex_hull.volume, rel=0.15)
    assert np.ptp(mesh.visual.vertex_colors[:, :3]) > 100
    cloud = minimarket.read_cloud(minimarket.export_item(shop / CODE, tmp_path / "jar.pcd"))
    assert np.quantile(distances(built_in(CODE), cloud.points), 0.95) < 0.003
    with pytest.raises(MinimarketError, match="--item"):
        minimarket.export_item(shop, tmp_path / "which.glb")


def test_bops_masks_counts_and_coco_file_agree(bop):
    scene = bop / "train/000000"
    coco = COCO(scene / "scene_gt_coco.json")
    for (image, facts, whole, visible), annotation in zip(instances(scene), coco.anns.values(), strict=True):
        depth, (rows, columns) = read_values(scene / f"depth/{image:06d}.png"), visible.nonzero()
        assert depth.dtype == np.uint16 and not (visible & ~whole).any()
        assert facts["px_count_visib"] == visible.sum() == pytest.approx(facts["visib_fract"] * facts["px_count_all"])
        assert facts["px_count_valid"] == (depth[whole] > 0).sum() <= whole.sum() <= facts["px_count_all"]
        assert facts["bbox_visib"] == [columns.min(), rows.min(), np.ptp(columns), np.ptp(rows)]
        assert np.array_equal(coco.annToMask(annotation), visible) and annotation["category_id"] == facts["obj_id"]


def test_bops_models_at_their_poses_cover_their_masks(bop):
    described = json.loads((bop / "models/models_info.json").read_text())
    models = {int(number): trimesh.load(bop / f"models/obj_{int(number):06d}.ply") for number in described}
    for number, model in models.items():
        assert np.allclose(model.bounds.sum(axis=0), 0, atol=0.01)
        assert 50 < described[str(number)]["size_z"] < described[str(number)]["diameter"] < 500
    overlaps, gaps = misfits(bop)
    assert np.median(overlaps) > 0.8 and np.median(gaps) < 50


def test_evaluate_reads_the_bop_export_as_it_is(bop, shop):
    class Oracle:
        names = {item.key: item.name for item in open_dataset(shop)}  # noqa: RUF012

        def label(self, scene, item=None, min_score=None):
            labels, found, keys = np.zeros(256 * 256, np.int16), {}, list(self.names)
            for label, (_, facts, _, visible) in enumerate(instances(bop / "test/000000"), 1):
                labels[visible.ravel()], found[label] = label, (keys[facts["obj_id"] - 1], facts["visib_fract"])
            return Result(scene, labels, make_things(scene.cloud, labels, found, {}))

    assert minimarket.evaluate_bop(Oracle(), bop).ap == pytest.approx(1)


def test_coco_and_yolo_agree_and_name_the_item_that_the_pixels_show(shop, tmp_path):
    jar = open_item(shop / CODE)
    for code, color in COLORS.items():
        for view in jar.views[:4]:
            points = jar.read(view).points
            write_pcd(tmp_path / "data" / code / view.file, Cloud(points, np.full(points.shape, color, np.uint8)))
    for layout in ("coco", "yolo"):
        minimarket.export_scenes(tmp_path / "data", tmp_path / layout, layout, **OPTIONS)
    coco, right = COCO(tmp_path / "coco/annotations/instances_train.json"), []
    names = yaml.safe_load((tmp_path / "yolo/data.yaml").read_text())["names"]
    for image in coco.imgs.values():
        color = read_color(tmp_path / "coco/train" / image["file_name"])
        lines = (tmp_path / "yolo/labels/train" / image["file_name"]).with_suffix(".txt").read_text().splitlines()
        for annotation, (kind, *shares) in zip(coco.imgToAnns[image["id"]], map(str.split, lines), strict=True):
            mask, category = coco.annToMask(annotation) > 0, coco.cats[annotation["category_id"]]
            assert annotation["bbox"] == runs.toBbox(coco.annToRLE(annotation)).tolist()
            assert annotation["area"] == runs.area(coco.annToRLE(annotation)) and names[int(kind)] == category["name"]
            if mask.sum() > 100:
                assert iou(filled(np.array(shares, float) * 256, 256, 256), mask) > 0.85
                right.append(color[mask].mean(axis=0).argmax() == np.argmax(COLORS[category["code"]]))
    assert len(right) > 3 and all(right)


def test_one_polygon_keeps_a_masks_pieces_and_holes():
    mask = np.zeros((60, 80), bool)
    mask[5:40, 5:40], mask[15:30, 15:30], mask[45:58, 50:80] = True, False, True
    assert iou(filled(polygon(mask), 60, 80), mask) > 0.98


def test_validation_scenes_share_no_step_with_training(shop):
    for training, validation in zip(*split_views(open_dataset(shop), 0, False), strict=True):
        assert {view.group for view in training.views}.isdisjoint(view.group for view in validation.views)


def test_a_folder_that_is_not_an_export_is_never_replaced(shop, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(MinimarketError, match="not an earlier export"):
        minimarket.export_scenes(shop, tmp_path, "yolo", overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
