"""Hostile input under caps on memory and time; and kills and full disks in the middle of each command that writes."""

import io
import itertools
import json
import os
import shutil
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest

from minimarket.core.files import visible
from minimarket.core.scene import write_scene
from tests.core.test_formats import saved
from tests.pipeline.made_up import RED, squares

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")


@pytest.fixture(scope="module")
def command():
    """Gives the exit status, negative for a signal, and the messages. `warm` keeps the imports for later commands."""
    threads = dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1")
    environment = os.environ | threads | {"NUMBA_THREADING_LAYER": "workqueue", "PYTHONDONTWRITEBYTECODE": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": environment}
    with subprocess.Popen([sys.executable, "-P", Path(__file__).with_name("confined.py")], **pipes) as server:

        def run(*words, warm=False, **caps):
            print(json.dumps([list(map(str, words)), None if warm else caps]), file=server.stdin, flush=True)
            status, errors = json.loads(server.stdout.readline())
            assert "Traceback" not in errors, errors
            return status, errors

        yield run


def pcd(folder, points, data, fields="FIELDS x y z", body=b""):
    return "info", saved(folder, "bad.pcd", f"{fields}\nPOINTS {points}\nDATA {data}\n".encode() + body)


def ply(folder, points, form="binary_little_endian", more="", body=b"0 0 1\n"):
    place = "".join(f"property float {axis}\n" for axis in "xyz")
    header = f"ply\nformat {form} 1.0\nelement vertex {points}\n{more}{place}end_header\n"
    return "info", saved(folder, "bad.ply", header.encode() + body)


def with_gigabytes(words):
    os.truncate(words[1], 13 * 10**9)  # They take no room on the disk.
    return words


def picture(folder, side, text=b""):
    def part(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    write_scene(folder / "bad", squares(RED))
    parts = [part(b"IHDR", struct.pack(">IIBBBBB", side, side, 16, 6, 0, 0, 0))]
    parts += [part(b"zTXt", b"note\0\0" + zlib.compress(text)), part(b"IDAT", zlib.compress(bytes(9999)))]
    saved(folder / "bad", "color.png", b"\x89PNG\r\n\x1a\n" + b"".join(parts))
    return "info", folder / "bad"


def settings(folder, text):
    return "run", saved(folder, "bad.yaml", text.encode())


def hdf5(folder, shape=(2, 4, 3), kind="f4", notes=(), more=(), **options):
    with h5py.File(folder / "bad.h5", "w") as file:
        for key in ("point_clouds", "color_clouds"):
            if key not in more:
                file.create_dataset(key, shape, kind, **options)
        file.attrs.update(notes)
        file.update(more)
    return "compose", folder, "--target", "bad", "--samples", 1, "--aliens", 0, "--out", folder / "out/a.h5"


def endless_heap(folder):
    words, file = hdf5(folder, notes={"item": "bad"}), folder / "bad.h5"
    data = file.read_bytes()
    first_entry = data.index(b"GCOL") + 16
    file.write_bytes(data[:first_entry] + bytes(16) + data[first_entry + 16 :])
    return words


def archive(folder, name="tea/1.pcd", claimed=None, copies=1):
    """A megabyte of zeros, which the directory may understate or list many times."""
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr(name, bytes(10**6))
        packed.filelist[0].file_size = claimed or 10**6
        packed.filelist *= copies
    return "import", saved(folder, "bad.zip", data.getvalue()), "--dataset", folder / "out"


HOSTILE = {
    "a billion points": (lambda f: with_gigabytes(pcd(f, 10**9, "binary")), "limit is 100,000,000"),
    "a billion vertices": (lambda f: with_gigabytes(ply(f, 10**9)), "limit is 100,000,000"),
    "points that are not there": (lambda f: pcd(f, 10**8, "ascii", body=b"0 0 1\n"), "holds 1 of"),
    "vertices that are not there": (lambda f: ply(f, 10**8), "holds 0 of"),
    "lines that are not there": (lambda f: ply(f, 10**8, "ascii"), "holds 1 of"),
    "an endless header": (lambda f: with_gigabytes(("info", saved(f, "bad.ply", b"ply\n"))), "no whole PLY header"),
    "a vast point": (lambda f: pcd(f, 1, "binary", "FIELDS x y z\nCOUNT 1 1 9999999999"), "limit"),
    "a vast list": (lambda f: ply(f, 1, more="property list uint double a\n", body=b"\xff" * 40), "limit"),
    "swelling LZF": (
        lambda f: pcd(f, 10**8, "binary_compressed", body=struct.pack("<III", 4, 12 * 10**8, 0)),
        "damaged",
    ),
    "a wide picture": (lambda f: picture(f, 9000), "limit of 64,000,000"),
    "a vast picture": (lambda f: picture(f, 2**31 - 1), "limit of 64,000,000"),
    "a picture's swelling text": (lambda f: picture(f, 8, bytes(5 * 10**6)), "not a picture"),
    "nested JSON": (lambda f: ("info", saved(f, "item.json", b'{"rig": {"a": ' + b"[" * 10**6).parent), "item.json"),
    "nested YAML": (lambda f: settings(f, "a: " + "[" * 200_000), "limit of 20 levels"),
    "aliases": (lambda f: settings(f, "".join(f"{n + 1}: &{n + 1} [*{n}, *{n}]\n" for n in range(99))), "limit"),
    "nested aliases": (lambda f: settings(f, "".join(f"{n + 1}: &{n + 1} [*{n}]\n" for n in range(99))), "limit"),
    "an alias in itself": (lambda f: settings(f, "train: &a {recipe: *a}"), "limit"),
    "a long text, often": (lambda f: settings(f, f"a: &a {'x' * 50_000}\nb: [{'*a, ' * 9000}]"), "limit"),
    "a Python tag": (lambda f: settings(f, "a: !!python/name:builtins.print"), "tag"),
    "a billion chunks": (lambda f: hdf5(f, (10**9, 2048, 3), chunks=True), "1,000 times"),
    "a billion in a chunk": (lambda f: hdf5(f, (1, 10**9, 3), chunks=True), "limit"),
    "vast blocks": (lambda f: hdf5(f, chunks=(10**7, 4, 3), maxshape=(None, 4, 3), compression=1), "1,000 times"),
    "arrays of text": (lambda f: hdf5(f, kind="S4"), "holds |S4"),
    "arrays in another file": (lambda f: hdf5(f, external=str(f / ".other")), "another file"),
    "a link": (lambda f: hdf5(f, more={"point_clouds": h5py.ExternalLink("other.h5", "a")}), "is a link"),
    "too few groups": (lambda f: hdf5(f, more={"group": [1]}), "do not fit"),
    "a format that is no number": (lambda f: hdf5(f, notes={"format": "one"}), "not an HDF5 file"),
    "an endless heap of texts": (endless_heap, "not an HDF5 file"),
    "colours to 255": (lambda f: hdf5(f, fillvalue=200), "colours go up to 200"),
    "chunks in millimetres": (lambda f: hdf5(f, more={"point_clouds": np.full((2, 4, 3), 400.0)}), "not in metres"),
    "overlapping members": (lambda f: archive(f, copies=3000), "would unpack"),
    "an understated member": (lambda f: archive(f, claimed=100), "damaged in the archive"),
    "a deep member": (lambda f: archive(f, "a/" * 30_000 + "1.pcd"), "limit"),
    "a member outside": (lambda f: archive(f, "../1.pcd"), "outside"),
}


@pytest.fixture(scope="module")
def capped(command, tmp_path_factory):
    for make in (lambda f: picture(f, 1), lambda f: settings(f, ""), hdf5, archive):
        command(*make(tmp_path_factory.mktemp("warm")), warm=True)
    return lambda *words: command(*words, memory=100 * 10**6, seconds=2)


@pytest.mark.parametrize("name", HOSTILE)
def test_hostile_input_is_refused_within_two_seconds_and_a_hundred_megabytes(capped, tmp_path, name):
    make, cause = HOSTILE[name]
    status, message = capped(*make(tmp_path))
    assert status == 1 and cause in message and str(tmp_path) in message
    assert not content(tmp_path / "out") and not (tmp_path / "1.pcd").exists()
    shutil.rmtree(tmp_path)


def content(folder):
    """The bytes of each file that a command would see, by the name of the result that it belongs to."""
    results = {}
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        parts = path.relative_to(folder).parts
        if not any(part.startswith(".") for part in parts):
            results.setdefault(parts[0].partition(".")[0], {})[parts] = path.read_bytes()
    return results


def scenes(folder, *codes):
    write_scene(scene := folder / "".join(codes) / "shelf", squares(*codes))
    return scene


def bare(folder, views):
    for item in filter(Path.is_dir, visible(folder / "dataset")):
        (folder / str(views) / item.name).mkdir(parents=True)
        for view in visible(item, ".pcd")[:views]:
            shutil.copy(view, folder / str(views) / item.name)
    return folder / str(views)


_REPLACE = "--on-conflict", "replace", "--workers", 1
WRITERS = {
    "chunk": lambda f, out, n: ["chunk", f / "dataset", "--points", 64 * n, "--workers", 1, "--out", out],
    "compose": lambda f, out, n: ["compose", f / "chunks", "--target", RED, "--samples", 5 * n, "--out", out / "a.h5"],
    "segment": lambda f, out, n: ["segment", f / "run", scenes(f, *[RED] * n), "--out", out],
    "import items": lambda f, out, n: ["import", bare(f, n), *_REPLACE, "--dataset", out],
    "import scenes": lambda f, out, n: ["import", scenes(f, *[RED] * n), *_REPLACE, "--scenes", out],
    "export archive": lambda f, out, n: ["export", bare(f, n), "--out", out / "a.zip"],
    "export cloud": lambda f, out, n: ["export", f / "dataset" / RED, "--voxel", n / 200, "--out", out / "a.pcd"],
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_or_a_kill_leaves_each_result_as_it_was_or_as_it_will_be(command, format_1, tmp_path, name):
    out, earlier = tmp_path / "out", tmp_path / "earlier"
    shutil.copytree(format_1, tmp_path / "in", copy_function=os.link)
    first, second = (WRITERS[name](tmp_path / "in", out, n) for n in (1, 2))
    second += ["--overwrite"] * ("--out" in second)
    assert command(*first, warm=True)[0] == 0
    before = content(shutil.copytree(out, earlier))
    assert command(*second)[0] == 0
    after = content(out)
    assert before.keys() == after.keys() and all(before[key] != after[key] for key in before)
    half = max(len(data) for files in after.values() for data in files.values()) // 2

    faults = [{"file_bytes": half}, {"file_bytes": half, "killed_there": True}]
    for fault in itertools.chain(faults, ({"killed_at_rename": count} for count in itertools.count(1))):
        shutil.rmtree(out)
        shutil.copytree(earlier, out)
        status, message = command(*second, **fault)
        if status == 0 and "killed_at_rename" in fault:
            assert fault["killed_at_rename"] > 1
            break
        if fault == faults[0]:
            assert status == 1 and "File too large" in message and not list(out.glob(".*.partial"))
        else:
            assert status < 0
        for key, files in content(out).items():
            lacks_its_record = name == "segment" and (f"{key}.json",) not in files
            assert files in (before[key], after[key]) or lacks_its_record, fault
        if "file_bytes" in fault:
            assert content(out) == before
        assert command(*second)[0] == 0
        assert content(out) == after and not list(out.rglob(".*.partial")), fault


def test_training_goes_on_after_a_full_disk_or_a_kill_and_its_run_is_of_use_meanwhile(command, format_1, tmp_path):
    words = "train", format_1 / "samples.h5", "--recipe", format_1 / "recipe.yaml", "--epochs"
    run = tmp_path / "run"
    assert command(*words, 1, "--out", run, warm=True)[0] == 0
    scene, half = scenes(tmp_path, RED), (run / "checkpoint.safetensors").stat().st_size // 2
    faults = [{"file_bytes": 1500}, {"file_bytes": half}, {"file_bytes": half, "killed_there": True}]
    for fault in [*faults, {"killed_at_rename": 2}, {"killed_at_rename": 4}]:
        status, message = command(*words, 2, "--out", run, **fault)
        assert status < 0 or (status == 1 and "File too large" in message)
        assert command("segment", run, scene, "--out", tmp_path / "results", "--overwrite", warm=True)[0] == 0
    assert command(*words, 2, "--out", run)[0] == 0
    record, metrics = (json.loads((run / name).read_text()) for name in ("run.json", "metrics.json"))
    assert record["finished"] and metrics["scores"]["epochs"] == 2 and not list(run.glob(".*.partial"))
