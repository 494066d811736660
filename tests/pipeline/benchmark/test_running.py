import csv
import json
import shutil
from statistics import fmean, stdev

import pytest
import yaml
from typer.testing import CliRunner

import minimarket
from minimarket.cli import app
from minimarket.core.errors import MinimarketError
from minimarket.core.pcd import write_pcd
from minimarket.core.scene import write_scene
from minimarket.dataset import index as listing
from minimarket.dataset.item import open_item
from minimarket.pipeline.benchmark.plan import COLORS, benchmark_names, read_plan
from minimarket.pipeline.benchmark.running import claimed
from minimarket.pipeline.runs import open_run
from tests.pipeline.made_up import BLUE, GREEN, RED, SMALL_SCENES, squares, write_item

FRAIL = """
import os, signal, torch

class Greedy(torch.nn.Linear):
    def __init__(self, classes: int):
        super().__init__(3, classes)

    def forward(self, batch):
        print("[not progress")
        return torch.empty(1 << 58)

class Killed(Greedy):
    def forward(self, batch):
        os.kill(os.getpid(), signal.SIGKILL)
"""


def by_name(report):
    return {row["name"]: row for row in report.rows}


def test_the_tables_have_our_figures_beside_the_papers_and_a_picture_of_each_scene(run, worked, tmp_path):
    write_scene(tmp_path / "scenes/with", squares(RED, GREEN))
    write_scene(tmp_path / "scenes/without", squares(GREEN, BLUE))
    write_pcd(tmp_path / "scenes/unlabelled.pcd", squares(RED).cloud)
    report = run(scenes=tmp_path / "scenes")
    colors, network = csv.DictReader(report.csv.read_text().splitlines())
    assert (colors["rank"], colors["name"], network["rank"], network["name"]) == ("1", COLORS, "2", "pointnet2")
    assert float(colors["iou"]) > 0.7 > float(network["iou"]) and float(colors["look_alike"]) == 0
    assert float(colors["scene_iou"]) == 1 and float(colors["scene_false_alarms"]) == 0
    assert (network["parameters"], network["paper_parameters"], network["paper_miou"]) == ("0.966754", "0.97", "93.7")
    assert float(network["peak_gb"]) > 0.1 and float(network["epoch_seconds"]) > 0
    assert "(tiny size, simulated data)" in (text := report.markdown.read_text()) and f"Green jar ({GREEN})" in text
    assert "| pointnet2 | 0.97 | 0.97 |" in text and report.page.read_text().count("<img") == 9


def test_run_again_it_does_only_what_is_new_and_keeps_the_other_rows(run, worked, tmp_path):
    def done(**options):
        worked.clear()
        return by_name(run(**options)), list(worked)

    first, _ = done()
    weights = tmp_path / "out/runs/pointnet2/weights.safetensors"
    assert done() == (first, [])
    rows, names = done(networks="pointcnn")
    assert names == ["pointcnn"] and rows["pointnet2"]["iou"] == first["pointnet2"]["iou"]

    # Another look-alike scores every row again, and trains none.
    trained = weights.stat().st_mtime_ns
    _, names = done(networks="pointcnn", look_alike="blue jar")
    assert sorted(names) == [COLORS, "pointcnn", "pointnet2"] and weights.stat().st_mtime_ns == trained
    rows, _ = done(epochs=10**6, minutes=0.005)
    assert 1 <= rows["pointnet2"]["epochs"] < 1000 and rows["pointcnn"]["epochs"] == 1


def test_several_seeds_and_targets_give_the_mean_and_spread_and_repeat_no_trial(run, worked, tmp_path):
    first = by_name(run())["pointnet2"]["iou"]
    report = run(target=[RED, "green jar"], seed=[0, 1])
    assert worked.count("pointnet2") == 4 and len(list((tmp_path / "out").rglob("chunks"))) == 1
    ious = [by_name(run(target=target, seed=seed))[COLORS]["iou"] for target in (RED, GREEN) for seed in (0, 1)]
    rows = {(row["name"], row["target"]): row for row in report.rows}
    assert (rows[COLORS, "all"]["iou"], rows[COLORS, "all"]["iou_sd"]) == pytest.approx(
        (fmean(ious), stdev(ious)), abs=1e-5
    )
    second = by_name(run(seed=1))["pointnet2"]["iou"]
    assert first != second and rows["pointnet2", RED]["iou_sd"] == pytest.approx(stdev([first, second]), abs=1e-5)
    assert len(worked) == 8 and f"| 4 of 4 | {fmean(ious):.3f} ± {stdev(ious):.3f} |" in report.markdown.read_text()


def test_both_kinds_of_sample_and_a_trained_run_are_scored_by_instance(run, worked, trained, size, tmp_path):
    write_scene(tmp_path / "scenes/with", squares(RED, GREEN, RED))
    settings = yaml.safe_load(size.read_text())
    settings["recipe"]["scene_samples"] = SMALL_SCENES
    (tmp_path / "small.yaml").write_text(yaml.safe_dump(settings))
    options = {"size": tmp_path / "small.yaml", "scenes": tmp_path / "scenes", "compare": trained.folder}
    rows = by_name(run("samples", **options))
    assert rows.keys() == {COLORS, "pointnet2-chunks", "pointnet2-scenes", name := f"pointnet2@{trained.folder.name}"}
    assert {row["instance_copies"] for row in rows.values()} == {2} and rows[COLORS]["instance_found"] == 2
    assert rows[name]["scene_iou"] == pytest.approx(
        minimarket.evaluate(trained.folder, options["scenes"]).iou, abs=1e-5
    )
    settings = [open_run(tmp_path / f"out/runs/pointnet2-{kind}").record.settings for kind in ("chunks", "scenes")]
    assert [bool(own["scene_samples"]) for own in settings] == [False, True]
    for changes, message in (({"target": GREEN}, "never learnt"), ({"scenes": ()}, "--scenes")):
        with pytest.raises(MinimarketError, match=message):
            run("samples", **options | changes)


def test_the_dataset_is_listed_once(run, monkeypatch):
    listed, item_folders = [], listing.item_folders
    monkeypatch.setattr(listing, "item_folders", lambda path: listed.append(path) or item_folders(path))
    monkeypatch.setattr("minimarket.pipeline.benchmark.running.supervise", lambda *_: None)
    run()
    assert len(listed) == 1


def test_a_limit_that_ends_the_first_epoch_gives_no_time_for_one_and_no_best_beyond_it(run, worked):
    report = run(minutes=1e-9)
    assert by_name(report)["pointnet2"]["epoch_seconds"] is None and "| 0.5/0.5 |" in report.markdown.read_text()


def test_another_job_is_refused_and_loses_nothing_unless_told_to_overwrite(run, worked, dataset, size, tmp_path):
    before = run().csv.read_text()
    (other := tmp_path / size.name).write_text(size.read_text().replace("members: 6", "members: 4"))
    fewer = shutil.copytree(dataset, tmp_path / "fewer", ignore=shutil.ignore_patterns(BLUE))
    for options, message in (
        ({"target": GREEN}, "its target"),
        ({"seed": 1}, "its seed"),
        ({"size": other}, "another network"),
        ({"data": fewer}, "its dataset"),
    ):
        with pytest.raises(MinimarketError, match=f"{message}.*--overwrite"):
            run(**options)
    assert run().csv.read_text() == before
    assert set(by_name(run(target=GREEN, networks="pointcnn", overwrite=True))) == {COLORS, "pointcnn"}


def test_a_network_that_runs_out_of_memory_or_is_killed_is_a_row_and_not_the_end(run, worked, tmp_path, monkeypatch):
    (tmp_path / "frail.py").write_text(FRAIL)
    (record := tmp_path / "frail-1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: frail\nVersion: 1\n")
    (record / "entry_points.txt").write_text("[minimarket.networks]\ngreedy = frail:Greedy\nkilled = frail:Killed\n")
    run()
    monkeypatch.undo()
    monkeypatch.syspath_prepend(tmp_path)
    report = run(networks="killed, greedy")
    statuses = {name: row["status"] for name, row in by_name(report).items()}
    assert statuses == {COLORS: "done", "pointnet2": "done", "greedy": "out of memory", "killed": "killed"}
    assert "| greedy | out of memory |" in report.markdown.read_text()


def test_the_published_folder_needs_no_set_up(run, worked, dataset, tmp_path):
    folders = {RED: "biscuit_spread_lotus_400gm", GREEN: f"chocolate_spread_{GREEN}", BLUE: "no code"}
    for code, name in folders.items():
        item = open_item(dataset / code)
        for view in item.views:
            file = f"angle_{view.step}_light_{view.level:.0f}_noise_1_cam1.pcd"
            write_pcd(tmp_path / "published/objects" / name / file, item.read(view))
    write_pcd(tmp_path / "published/scenes/scene_1.pcd", squares(RED, GREEN).cloud)
    report = run(data=tmp_path / "published")
    assert "split by turntable step" in report.summary and f"chocolate_spread ({GREEN})" in report.summary
    assert by_name(report)[COLORS]["iou"] > 0.7 and "scene_1" in report.page.read_text()
    assert run(data=tmp_path / "published").rows == report.rows and len(worked) == 2


@pytest.mark.parametrize(
    ("name", "network", "rows"),
    [
        ("light", "pointnet2", {"pointnet2-all-levels", "pointnet2-one-level"}),
        ("colour", "pointnet2", {"pointnet2-colour", "pointnet2-shape"}),
        ("depth", "pointnet2", {"pointnet2-raw", "pointnet2-filtered"}),
        ("hybrid", "hybrid", {"hybrid"}),
    ],
)
def test_each_open_question_trains_rows_that_differ(run, worked, tmp_path, name, network, rows):
    assert {row["name"] for row in run(name, networks=network).rows if row["status"] == "done"} == rows | {COLORS}
    histories = {str(json.loads((tmp_path / f"out/runs/{row}/metrics.json").read_text())["history"]) for row in rows}
    assert len(histories) == len(rows)


def test_an_items_name_stays_text_and_the_look_alike_is_found_by_colour(run, worked, dataset, tmp_path):
    data = shutil.copytree(dataset, tmp_path / "data")
    twin = open_item(write_item(data / "twin", BLUE))
    twin.record.code, twin.record.name = None, "<script>|*"
    twin.save()
    report = run(data=data, target=BLUE)
    assert "look-alike is <script>|* (twin)" in report.summary and by_name(report)[COLORS]["look_alike"] > 0.7
    assert "<script>" not in report.page.read_text() and r"\<script\>\|\*" in report.markdown.read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "suodo"}, "is no benchmark.*suodo-20480"),
        ({"size": "small"}, "--size"),
        ({"networks": "pointnet2,pointnet9"}, "no point network called 'pointnet9'"),
        ({"target": "4006381333931"}, "has no item"),
        ({"look_alike": RED}, "the target itself"),
        ({"minutes": 0}, "--minutes"),
        ({"scenes": "nowhere"}, "does not exist"),
    ],
)
def test_bad_options_are_refused_before_a_folder_is_made(run, tmp_path, options, message):
    with pytest.raises(MinimarketError, match=message):
        run(**options)
    assert not list(tmp_path.iterdir())


def test_a_folder_of_other_files_and_one_in_use_are_refused(run, tmp_path):
    with claimed(tmp_path / "out"), pytest.raises(MinimarketError, match="another process"):
        run()
    (tmp_path / "out/benchmark.json").rename(tmp_path / "out/mine.json")
    with pytest.raises(MinimarketError, match="not a benchmark's folder"):
        run(overwrite=True)


def test_every_benchmark_unrolls_at_both_sizes_and_the_two_tables_have_the_papers_rows():
    for name in benchmark_names():
        full, reduced = (read_plan(name, size, None, None) for size in ("full", "reduced"))
        assert [own.name for own in full.entries] == [own.name for own in reduced.entries]
        assert all(own.recipe.samples.keep_test for own in full.entries + reduced.entries)
        if name.startswith("suodo"):
            samples = full.baseline.samples
            assert name == f"suodo-{samples.points * (samples.aliens + 1)}"
            epochs = {key: row.epochs for key, row in full.benchmark.paper.items()}
            assert {own.name: own.recipe.epochs for own in full.entries} == epochs
            assert len(epochs) == (11 if samples.points == 2048 else 4)


def test_a_variant_may_not_change_the_samples_that_all_are_scored_on(tmp_path):
    (tmp_path / "own.yaml").write_text("title: Mine\nnetworks: [pointnet]\nvariants: {few: {samples: {aliens: 1}}}")
    with pytest.raises(MinimarketError, match=r"pointnet-few has its own samples\.aliens"):
        read_plan(tmp_path / "own.yaml", "full", None, None)


def test_the_command_prints_the_tables_or_one_json_document(worked, dataset, size, tmp_path):
    words = ["benchmark", "suodo-81920", dataset, "--target", "red jar", "--size", size, "--networks", "pointnet2"]
    words = list(map(str, [*words, "--out", tmp_path]))
    assert "Target IoU" in CliRunner().invoke(app, words).stdout
    rows = json.loads(CliRunner().invoke(app, [*words, "--json"]).stdout)["rows"]
    assert {row["name"]: row["paper_miou"] for row in rows} == {COLORS: None, "pointnet2": 94.5}
