import os
import time

from minimarket.core.files import write_bytes
from minimarket.core.partial import whole, whole_folder

ELSEWHERE = ".00000000-1-{}.partial"


def test_a_living_writers_work_is_left_alone_and_another_machines_for_a_week(tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "link").symlink_to("disk")  # A folder is swept once under each of its names.
    with whole(tmp_path / "disk/a") as partial:
        partial.write_text("a")
        for name, days in ((ELSEWHERE.format("1" * 8), 1), (ELSEWHERE.format("8" * 8), 8), (".mine.partial", 8)):
            (tmp_path / "disk" / name).touch()
            os.utime(tmp_path / "disk" / name, (0, time.time() - days * 86_400))
        write_bytes(tmp_path / "link/b", b"b")
    assert {file.name for file in (tmp_path / "disk").iterdir()} == {
        "a",
        "b",
        ".mine.partial",
        ELSEWHERE.format("1" * 8),
    }


def test_a_folder_that_was_set_aside_by_a_killed_writer_is_put_back(tmp_path):
    room = tmp_path / ELSEWHERE.format("0" * 8)
    (room / "old/coco").mkdir(parents=True)
    (room / "old/coco/export.json").write_text("earlier")
    os.utime(room, (0, 0))
    with whole_folder(tmp_path / "yolo") as new:
        new.mkdir()
    assert (tmp_path / "coco/export.json").read_text() == "earlier" and not room.exists()
