"""What the features are timed on. Each input is made on first use, from simulated captures, and then kept."""

import itertools
import shutil
from collections.abc import Callable
from functools import wraps
from pathlib import Path

import cv2
import numpy as np
import yaml
from msgspec.structs import replace

import minimarket
from benchmarks.table.peers import POINTS
from minimarket.core.cloud import Cloud
from minimarket.core.code import with_check_digit
from minimarket.core.files import checksum
from minimarket.core.frame import Frame
from minimarket.core.pcd import encode_pcd, write_pcd
from minimarket.core.scene import Scene, write_scene
from minimarket.dataset.item import Item, open_dataset, open_item
from minimarket.dataset.schema import RECORD, View, encode_record
from minimarket.rig.config import read_rig
from minimarket.rig.sim.products import PAPER_TARGET, catalogue

PRODUCTS = 16
FRAME, VAST = (640, 480), (3652, 2739)
LEAST_SPOTTER = {"views": 8, "examples": 25}


def made_up_code(number: int) -> str:
    return with_check_digit(f"21{number:010d}")


def kept(make: Callable[..., object]) -> Callable[..., Path]:
    """`make(inputs, path, *sizes)` fills a path, unless an earlier run has."""

    @wraps(make)
    def get(inputs: "Inputs", *sizes: object) -> Path:
        path = inputs.folder / "-".join([make.__name__, *map(str, sizes)])
        if not (done := path.with_name(f".{path.name}.done")).exists():
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir(parents=True)
            make(inputs, path, *sizes)
            done.touch()
        return path

    return get


class Inputs:
    def __init__(self, folder: Path, spotter: Path | None = None) -> None:
        self.folder, self.out, self._spotter = folder, folder / "out", spotter

    @kept
    def one_item(self, path: Path, views: int) -> None:
        """A dataset of the paper's jar. Beyond 1,200 views, the turn is repeated with every length a hair longer."""
        if views == 1200:
            minimarket.capture(PAPER_TARGET, path, "sim")
            return
        jar, folder = self.jar(), path / PAPER_TARGET
        turns = itertools.product(range(views // 1200), jar.views)
        copies = [_copied(jar, view, folder, 1 + 1e-5 * turn, turn=turn) for turn, view in turns]
        Item(folder, replace(jar.record, views=copies)).save()

    def jar(self) -> Item:
        return open_item(self.one_item(1200) / PAPER_TARGET)

    @kept
    def products(self, path: Path) -> None:
        for product in catalogue(PRODUCTS):
            minimarket.capture(product.code, path, self.rig(8, 2, 1) / "rig.yaml")

    @kept
    def three_products(self, path: Path) -> None:
        for product in catalogue(3):
            minimarket.capture(product.code, path, self.rig(8, 5, 1) / "rig.yaml")

    @kept
    def items(self, path: Path, count: int) -> None:
        """Items of 16 views: the products at other sizes, with some of their colours inverted."""
        scales = 1.1 ** np.array([0, -1, 1, -2, 2, -3, 3])
        kinds = itertools.product(scales, itertools.product((0, 255), repeat=3), open_dataset(self.products()))
        for number, (scale, flips, item) in enumerate(itertools.islice(kinds, count)):
            folder = path / made_up_code(number)
            views = [_copied(item, view, folder, float(scale), flips) for view in item.views]
            Item(folder, replace(item.record, code=folder.name, name=f"Item {number}", views=views)).save()

    @kept
    def records(self, path: Path, count: int, views: int) -> None:
        """The jar with so many views, among items that have only a record of 1,200."""
        record = encode_record(replace(self.jar().record, code="CODE"))
        for number in range(1, count):
            (folder := path / made_up_code(number)).mkdir()
            (folder / RECORD).write_bytes(record.replace(b"CODE", folder.name.encode(), 1))
        (path / PAPER_TARGET).symlink_to(self.one_item(views) / PAPER_TARGET)

    @kept
    def grown(self, path: Path) -> None:
        """79 chunked items whose 1,200 views are hard links to one tiny cloud, and the jar, which is new."""
        jar = self.jar()
        for number in range(79):
            item = Item(path / "dataset" / made_up_code(number), replace(jar.record, code=made_up_code(number)))
            write_pcd(first := item.folder / jar.views[0].file, jar.read(jar.views[0]).select(np.arange(8)))
            for view in jar.views[1:]:
                (item.folder / view.file).hardlink_to(first)
            digest = checksum(first.read_bytes())
            item.record.views = [replace(view, checksum=digest, points=8) for view in jar.views]
            item.save()
        minimarket.chunk(path / "dataset", path / "chunks", points=8)
        (path / "dataset" / PAPER_TARGET).symlink_to(jar.folder)

    @kept
    def text_views(self, path: Path, count: int) -> None:
        """Bare folders of 100 ASCII views, all links to the first."""
        import open3d

        (first := path / "item0").mkdir()
        for file in sorted(self.jar().folder.glob("*.pcd"))[::12]:
            open3d.io.write_point_cloud(str(first / file.name), open3d.io.read_point_cloud(str(file)), write_ascii=True)
        for number in range(1, count):
            (path / f"item{number}").symlink_to(first)

    @kept
    def archive(self, path: Path, count: int) -> None:
        minimarket.export_archive(self.items(count), path / "items.zip")

    @kept
    def chunks(self, path: Path, count: int) -> None:
        minimarket.chunk(self.items(count), path, points=POINTS, samples=16)

    @kept
    def shopping(self, path: Path, count: int) -> None:
        (path / "list.csv").write_text("code,name\n" + "".join(f"{made_up_code(n)},Item {n}\n" for n in range(count)))

    @kept
    def rig(self, path: Path, cameras: int, steps: int = 50, levels: int = 3, shrink: int = 1) -> None:
        """Some of the paper's rig, with pictures `shrink` times as narrow."""
        config = read_rig("sim")
        settings = config.model_dump(mode="json")
        settings["plan"] = {"steps": steps, "levels": list(config.plan.levels[-levels:])}
        for camera, own in zip(settings["cameras"], config.cameras, strict=True):
            camera["depth"], camera["color"] = ([side // shrink for side in s] for s in (own.depth_size, own.color))
        settings["cameras"] = settings["cameras"][:cameras]
        (path / "rig.yaml").write_text(yaml.safe_dump(settings))

    @kept
    def frames(self, path: Path, count: int) -> None:
        """Labelled scenes: two tables and a shelf, and beyond those, links to them."""
        for number in range(count):
            if count > 3:
                (path / str(number)).mkdir()
                for file in (self.frames(3) / str(number % 3)).iterdir():
                    (path / str(number) / file.name).hardlink_to(file)
            else:
                codes = [product.code for product in catalogue(PRODUCTS)]
                write_scene(path / str(number), minimarket.make_scene(codes, number, ("table", "shelf")[number == 2]))

    @kept
    def scene(self, path: Path, width: int, height: int) -> None:
        """The first frame at another size, with fresh noise: as `frame/`, and shuffled as `cloud.pcd`."""
        small, rng = minimarket.read_scene(self.frames(3) / "0"), np.random.default_rng(0)
        color, depth, labels = (
            cv2.resize(picture, (width, height), interpolation=cv2.INTER_NEAREST)
            for picture in (small.data.color, small.data.depth, small.labels.reshape(FRAME[::-1]))
        )
        color = cv2.add(color, rng.integers(0, 4, color.shape, np.uint8))
        depth = depth * rng.uniform(0.999, 1.001, depth.shape).astype(np.float32)
        frame = Frame(color, depth, small.data.camera.resized(width, height))
        write_scene(path / "frame", Scene("frame", frame, labels.ravel(), small.items))
        write_pcd(path / "cloud.pcd", frame.cloud().select(rng.permutation(width * height)))

    @kept
    def point_run(self, path: Path) -> None:
        """PointNet++ at the demo's size, after a few steps."""
        from minimarket.pipeline.points.recipe import RECIPES

        recipe = yaml.safe_load((RECIPES / "pointnet2-small.yaml").read_text())
        recipe["samples"] |= {"per_epoch": 160, "validation": 8}
        minimarket.train(self.products(), path / "run", target=PAPER_TARGET, recipe=recipe, epochs=1)

    @kept
    def spotter_run(self, path: Path) -> None:
        minimarket.train(self.three_products(), path / "run", recipe=LEAST_SPOTTER)

    def spotter(self) -> Path:
        return self._spotter or self.spotter_run() / "run"


def _copied(item: Item, view: View, folder: Path, scale: float, flips=(0, 0, 0), turn: int = 0) -> View:
    """The camera moves back as the item grows, so its pictures are the same, and are hard links."""
    cloud, prefix = item.read(view), f"{turn}-"
    data = encode_pcd(Cloud(cloud.points * np.float32(scale), cloud.colors ^ np.uint8(flips)))
    (folder / "pictures").mkdir(parents=True, exist_ok=True)
    (folder / (prefix + view.file)).write_bytes(data)
    picture = view.picture
    if picture:
        color, mask = (file.replace("/", f"/{prefix}") for file in (picture.color, picture.mask))
        for link, file in ((color, picture.color), (mask, picture.mask)):
            if not (folder / link).exists():
                (folder / link).hardlink_to(item.folder / file)
        picture = replace(picture, color=color, mask=mask, from_view=_scaled(picture.from_view, scale))
    step, pose = view.step + 50 * turn, _scaled(view.pose, scale)
    return replace(view, file=prefix + view.file, step=step, pose=pose, checksum=checksum(data), picture=picture)


def _scaled(pose, scale: float):
    return (*((*row[:3], row[3] * scale) for row in pose[:3]), pose[3])
