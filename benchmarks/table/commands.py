"""Every command, on a small input and a large one. A feature gives its `Command` for either."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import yaml

import minimarket
from benchmarks.table.floors import backbone_flops, files_in
from benchmarks.table.inputs import FRAME, LEAST_SPOTTER, VAST, Inputs, made_up_code
from benchmarks.table.peers import POINTS
from benchmarks.table.timing import Command
from minimarket.dataset.item import open_dataset
from minimarket.dataset.schema import RECORD
from minimarket.rig.sim.products import PAPER_TARGET

RIG, HDF5, TORCH, ONNX = "open3d cv2 numba", "numpy h5py", "torch numba h5py", "onnxruntime cv2 numba"
FEW_STEPS = {"samples": {"per_epoch": 8, "validation": 2}}


def item_count(large: bool) -> int:
    return 800 if large else 80


def view_count(large: bool) -> int:
    return 12_000 if large else 1200


def scene(inputs: Inputs, large: bool, name: str) -> tuple[str, Path]:
    return "10 million points" if large else "640×480", inputs.scene(*(VAST if large else FRAME)) / name


def _views(inputs: Inputs, large: bool) -> tuple[str, Path]:
    return f"{view_count(large):,} views", inputs.one_item(view_count(large))


def _items(inputs: Inputs, large: bool) -> tuple[str, Path]:
    return f"{item_count(large)} items of 16 views", inputs.items(item_count(large))


def records(inputs: Inputs, large: bool) -> tuple[str, Path]:
    return f"{item_count(large)} items of 1,200 views", inputs.records(item_count(large), view_count(large))


def _settings(inputs: Inputs, name: str, content: dict) -> Path:
    (path := inputs.folder / f"{name}.yaml").write_text(yaml.safe_dump(content))
    return path


def _info_cloud(inputs, large):
    size, cloud = scene(inputs, large, "cloud.pcd")
    return Command(size, ["info", cloud], "info", reads=[cloud], peer=("Open3D", "info", cloud))


def _info_scene(inputs, large):
    size, folder = scene(inputs, large, "frame")
    return Command(size, ["info", folder], "info", reads=files_in(folder))


def _info_item(inputs, large):
    size, dataset = _views(inputs, large)
    return Command(size, ["info", dataset / PAPER_TARGET], "info", reads=[dataset / PAPER_TARGET / RECORD])


def _info_dataset(inputs, large, first):
    size, dataset = records(inputs, large)
    files, forget = list(dataset.glob(f"*/{RECORD}")), partial((dataset / ".listing.json").unlink, missing_ok=True)
    if first:
        return Command(size, ["info", dataset], "info", reads=files, before=forget)
    return Command(size, ["info", dataset], "info", looks_at=files, before=partial(minimarket.info, dataset))


def _info_chunks(inputs, large, first):
    files = files_in(chunks := inputs.chunks(item_count(large)), ".h5")
    before = partial((chunks / ".chunks.json").unlink, missing_ok=True) if first else partial(minimarket.info, chunks)
    libraries, opens = (HDF5, files) if first else ("numpy", ())
    return Command(f"{len(files)} files", ["info", chunks], "info", libraries, files, before=before, opens=opens)


def _doctor_or_calibrate(name, inputs, large):
    rig = "sim" if large else inputs.rig(2) / "rig.yaml"
    return Command(f"{8 if large else 2} cameras", [name, "--rig", rig], name, RIG)


def _capture(inputs, large, shrink):
    steps = view_count(large) // 24
    words = ["capture", PAPER_TARGET, "--dataset", inputs.out, "--rig", inputs.rig(8, steps, 3, shrink) / "rig.yaml"]
    return Command(f"{view_count(large):,} views", words, "capture", RIG)


def _batch(inputs, large):
    size, dataset = records(inputs, large)
    words = ["batch", inputs.shopping(item_count(large)) / "list.csv", "--dataset", dataset, "--left"]
    return Command(size, words, looks_at=list(dataset.iterdir()), before=partial(minimarket.info, dataset))


def _check(of, inputs, large):
    size, dataset = of(inputs, large)
    files = files_in(dataset)
    return Command(size, ["check", dataset], "check", reads=files, hashes=files, finds_faults=of is _items)


def _chunk(of, inputs, large):
    size, dataset = of(inputs, large)
    words, peer = ["chunk", dataset, "--points", POINTS, "--out", inputs.out], ("Open3D and h5py", "chunk", dataset)
    return Command(size, words, "chunk", HDF5, reads=files_in(dataset, ".pcd"), peer=None if large else peer)


def _chunk_one_more(inputs, large):
    dataset, chunks = inputs.grown() / "dataset", inputs.grown() / "chunks"
    words = ["chunk", dataset, "--points", 8, "--out", chunks]
    reads = [*files_in(inputs.jar().folder, ".pcd"), *dataset.glob(f"*/{RECORD}")]
    forget = partial((chunks / f"{PAPER_TARGET}.h5").unlink, missing_ok=True)
    return Command("the 80th item", words, "chunk", HDF5, files_in(dataset, ".pcd"), reads, before=forget)


def _compose(inputs, large):
    count, samples = item_count(large), 4000 if large else 400
    words = ["compose", inputs.chunks(count), "--target", made_up_code(0), "--samples", samples]
    size, words = f"{samples:,} samples of {count} items", [*words, "--out", inputs.out / "a.h5"]
    return Command(size, words, "compose", HDF5, opens=files_in(inputs.chunks(count)))


def _compose_few(inputs, large):
    words = ["compose", inputs.chunks(8), "--target", made_up_code(0), "--samples", 4000, "--out", inputs.out / "a.h5"]
    return Command("4,000 samples of 8 items", words, "compose", HDF5, peer=("h5py only writing", "write", 4000))


def _import_folder(inputs, large):
    size, source = _views(inputs, large)
    files = files_in(source)
    return Command(size, ["import", source, "--dataset", inputs.out], "import_data", reads=files, hashes=files)


def _import_archive(inputs, large):
    size, dataset = _items(inputs, large)
    source = inputs.archive(item_count(large)) / "items.zip"
    words, peer = ["import", source, "--dataset", inputs.out], None if large else ("zipfile", "unpack", source)
    return Command(size, words, "import_data", reads=[source], hashes=files_in(dataset), peer=peer)


def _import_text(inputs, large):
    files = files_in(source := inputs.text_views(40 if large else 4))
    words, peer = ["import", source, "--dataset", inputs.out], None if large else ("Open3D", "convert", source)
    return Command(f"{len(files):,} views", words, "import_data", "numba", reads=files, peer=peer)


def _export_archive(inputs, large):
    size, dataset = _items(inputs, large)
    files, peer = files_in(dataset), None if large else ("zipfile", "pack", dataset)
    words = ["export", dataset, "--out", inputs.out / "a.zip"]
    return Command(size, words, "export_archive", reads=files, hashes=files, peer=peer)


def _export_item(name, libraries, inputs, large):
    size, dataset = _views(inputs, large)
    (item,) = open_dataset(dataset)
    files = [item.folder / RECORD, *(item.folder / view.file for view in item.brightest())]
    return Command(size, ["export", dataset, "--out", inputs.out / name], "export_item", libraries, reads=files)


def _export_scenes(layout, inputs, large):
    count, dataset = 40 if large else 4, inputs.three_products()
    words = ["export", dataset, "--format", layout, "--scenes", count, "--out", inputs.out]
    libraries = "open3d cv2 numba" if layout == "bop" else "cv2 numba"
    return Command(f"{count} scenes", words, "export_scenes", libraries, reads=files_in(dataset))


def _tend(name, inputs, large):
    size, dataset = records(inputs, large)

    def before():
        if minimarket.removed_items(dataset):
            minimarket.restore_item(dataset)
        minimarket.info(dataset)
        if name == "restore":
            minimarket.remove_item(dataset, made_up_code(1))

    words = [name, made_up_code(1), "--dataset", dataset, *["--name", "Renamed"] * (name == "rename")]
    return Command(size, words, f"{name}_item", looks_at=list(dataset.iterdir()), before=before)


def _train_points(inputs, large):
    words = ["train", inputs.chunks(item_count(large)), "--target", made_up_code(0), "--epochs", 1, "--out", inputs.out]
    words += ["--recipe", _settings(inputs, "few-steps", FEW_STEPS)]
    flops = _train_points(inputs, False) if large else None
    return Command(f"4 steps, {item_count(large)} items", words, "train", TORCH, flops=flops, opens=files_in(words[1]))


def _run(inputs, large):
    size, dataset = _items(inputs, large)
    job = {"dataset": str(dataset), "out": str(inputs.out), "target": made_up_code(0), "compose": {"samples": 10}}
    words = ["run", _settings(inputs, f"job-{item_count(large)}", job | {"train": {"epochs": 1}})]
    files, flops = files_in(dataset, ".pcd"), _train_points(inputs, False)
    return Command(f"4 steps, {size}", words, "run_job", TORCH, reads=files, flops=flops)


def _train_spotter(inputs, large):
    words = ["train", inputs.three_products(), "--recipe", _settings(inputs, "least", LEAST_SPOTTER)]
    return Command("3 items, the least recipe", [*words, "--out", inputs.out], "train", f"torch {ONNX}")


def _benchmark(inputs, large):
    size = _settings(inputs, "size", {"test_samples": 20, "recipe": FEW_STEPS | {"epochs": 1}})
    words = ["benchmark", "suodo-20480", inputs.three_products(), "--target", PAPER_TARGET, "--size", size]
    words += ["--networks", "pointnet2", "--out", inputs.out]
    return Command("4 steps of pointnet2", words, "benchmark", TORCH, flops=_train_points(inputs, False))


def _demo(inputs, large):
    words = ["demo", "--quick", "--model", "pointnet2", "--out", inputs.out]
    return Command("--quick, pointnet2", words, "run_demo", f"torch {RIG}")


def _console(inputs, large):
    size, dataset = records(inputs, large)
    words, listed = ["console", "--dataset", dataset, "--rig", "sim", "--port", 0], partial(minimarket.info, dataset)
    return Command(size, words, "", "fastapi uvicorn cv2", list(dataset.iterdir()), before=listed)


def _segment(model, name, inputs, large):
    size, path = scene(inputs, large, name)
    run = inputs.spotter() if model == "spotter" else inputs.point_run() / "run"
    libraries, flops = (ONNX, backbone_flops()) if model == "spotter" else (f"{TORCH} cv2", None)
    words = ["segment", run, path, "--out", inputs.out]
    return Command(size, words, "segment", libraries, reads=files_in(path), flops=flops)


def _evaluate(inputs, large):
    frames = inputs.frames(count := 30 if large else 3)
    words = ["evaluate", inputs.spotter(), frames]
    return Command(f"{count} frames", words, "evaluate", ONNX, reads=files_in(frames), flops=count * backbone_flops())


def _one_size(feature):
    return lambda inputs, large: None if large else feature(inputs, large)


def _plain(size, function, libraries, words, **rest):
    return _one_size(lambda inputs, large: Command(size, words(inputs), function, libraries, **rest))


COMMANDS: dict[str, Callable[[Inputs, bool], Command | None]] = {
    "--help": _plain("", "", "", lambda inputs: ["--help"]),
    "info cloud": _info_cloud,
    "info scene": _info_scene,
    "info item": _info_item,
    "info dataset, first time": partial(_info_dataset, first=True),
    "info dataset": partial(_info_dataset, first=False),
    "info chunks, first time": partial(_info_chunks, first=True),
    "info chunks": partial(_info_chunks, first=False),
    "info run": _plain("", "info", "numpy", lambda inputs: ["info", inputs.point_run() / "run"]),
    "models": _plain("", "list_models", "torch", lambda inputs: ["models"]),
    "init": _plain(
        "8 stand-in cameras",
        "init_rig",
        "numpy pyrealsense2",
        lambda inputs: ["init", "--port", "none", "--out", inputs.out / "rig.yaml"],
    ),
    "doctor": partial(_doctor_or_calibrate, "doctor"),
    "calibrate": partial(_doctor_or_calibrate, "calibrate"),
    "capture": _one_size(partial(_capture, shrink=1)),
    "capture, small pictures": partial(_capture, shrink=4),
    "batch --left": _batch,
    "check one item": partial(_check, _views),
    "check many items": partial(_check, _items),
    "import folder": _import_folder,
    "import archive": _import_archive,
    "import ASCII": _import_text,
    "export archive": _export_archive,
    "export cloud": partial(_export_item, "a.pcd", "numpy"),
    "export mesh": partial(_export_item, "a.glb", "open3d trimesh"),
    **{f"export {layout}": partial(_export_scenes, layout) for layout in ("yolo", "coco", "bop")},
    **{name: partial(_tend, name) for name in ("remove", "restore", "rename")},
    "chunk one item": partial(_chunk, _views),
    "chunk many items": partial(_chunk, _items),
    "chunk one more item": _one_size(_chunk_one_more),
    "compose": _compose,
    "compose few items": _one_size(_compose_few),
    "train pointnet2": _train_points,
    "train spotter": _one_size(_train_spotter),
    "run": _run,
    "benchmark": _one_size(_benchmark),
    "demo": _one_size(_demo),
    "segment pointnet2": partial(_segment, "pointnet2", "cloud.pcd"),
    "segment spotter, frame": partial(_segment, "spotter", "frame"),
    "segment spotter, cloud": partial(_segment, "spotter", "cloud.pcd"),
    "evaluate spotter": _evaluate,
    "export spotter": _plain("", "export_onnx", ONNX, lambda inputs: ["export", inputs.spotter(), "--out", inputs.out]),
    "console, start and stop": _console,
}
