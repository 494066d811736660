from minimarket.core.files import write_bytes
from minimarket.core.partial import whole


def test_a_living_writers_work_is_left_alone_and_a_dead_ones_is_cleared_whatever_its_process_number(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    (tmp_path / "link").symlink_to("disk")  # A folder is swept once under each of its names.
    with whole(disk / "a") as partial:
        partial.write_text("a")
        # Process 1 of a container, whose number is always in use; and a folder from another host.
        for name in (".1-0123456789abcdef.partial", ".1-0123456789abcdef.lock.partial", ".mine.partial"):
            (disk / name).touch()
        (disk / ".00000000-1-88888888.partial/new").mkdir(parents=True)
        write_bytes(tmp_path / "link/b", b"b")
    assert {file.name for file in disk.iterdir()} == {"a", "b", ".mine.partial"}
