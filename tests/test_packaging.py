import subprocess
import sys
import tomllib
from pathlib import Path

import minimarket

ROOT = Path(__file__).parent.parent
SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]


def packages():
    return {
        ".".join([package, *file.parent.relative_to(ROOT / folder).parts]): file.parent
        for package, folder in SETUP["package-dir"].items()
        for file in (ROOT / folder).rglob("*.py")
    }


def test_nothing_changes_the_allocator_of_the_program_that_imports_it():
    folders = [Path(__file__).parents[1] / name for name in ("minimarket", "core", "models", "pipeline")]
    assert [file for folder in folders for file in folder.rglob("*.py") if "mallopt" in file.read_text()] == []


def test_every_folder_of_source_is_a_listed_package():
    assert set(packages()) == set(SETUP["packages"])


def test_every_other_file_beside_the_source_is_shipped():
    shipped = set()
    for package, folder in packages().items():
        patterns = SETUP["package-data"]["*"] + SETUP["package-data"].get(package, [])
        shipped |= {file for pattern in patterns for file in folder.glob(pattern)}
    files = {file for folder in SETUP["package-dir"].values() for file in (ROOT / folder).rglob("*") if file.is_file()}
    assert {file for file in files - shipped if file.suffix != ".py" and "__pycache__" not in file.parts} == set()


def test_every_public_name_loads():
    assert all(callable(getattr(minimarket, name)) for name in minimarket.__all__)


def test_every_commands_help_has_an_example_and_imports_nothing_heavy():
    script = """
import sys, typer
from typer.testing import CliRunner
from minimarket.cli import app
for name in typer.main.get_command(app).commands:
    assert f"minimarket {name}" in CliRunner().invoke(app, [name, "--help"]).output.partition("Example:")[2], name
assert not {"torch", "open3d", "pyrealsense2", "numpy"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script], check=True)
