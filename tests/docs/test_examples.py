import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

import minimarket
from minimarket.cli import app
from tests.docs.lab import furnish, plugged_in, shrunk
from tests.docs.pages import PAGES, blocks
from tests.pipeline.spotter.conftest import backbone  # noqa: F401

PLAIN = ("cat", "cp", "ls", "mkdir", "mv")


@pytest.fixture(scope="module")
def lab(tmp_path_factory, backbone):  # noqa: F811
    with shrunk(tmp_path_factory.mktemp("shrunk"), backbone):
        furnish(folder := tmp_path_factory.mktemp("lab"))
        yield folder


def run_command(words, block):
    if words[0] == "minimarket":
        result = CliRunner().invoke(app, words[1:])
        if result.exit_code:
            raise AssertionError(f"{block}: `{shlex.join(words)}` failed.\n{result.output}") from result.exception
    elif words[0] in PLAIN:
        subprocess.run(words, check=True)
    elif words == ["scripts/demo"]:  # train.md runs the command inside it.
        shutil.copytree("scenes", "demo/scenes")
    else:
        # Scripts set up and test the project, and benchmarks take minutes. test_references.py checks that they exist.
        ours = words[0].startswith(("scripts/", ".ci/")) or shlex.join(words).startswith("python -m benchmarks.")
        assert ours, f"{block}: {words[0]} cannot run here. Put <!-- not run: REASON --> above the block."


def has_examples(page):
    return any(block.runs and block.language in ("sh", "python") for block in blocks(page))


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run_in_order(page, lab, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(lab, tmp_path / "lab"))
    monkeypatch.syspath_prepend(tmp_path / "lab")
    for words in (words for block in blocks(page) if block.language == "sh" for words in block.commands):
        if words[:2] == ["minimarket", "capture"]:  # The page's reader does not have that item yet.
            shutil.rmtree(Path("groceries", words[2]), ignore_errors=True)
    frame = minimarket.read_scene("scenes/table").data
    names = {"__name__": "__main__", "color": frame.color, "depth": frame.depth}
    names |= {name: getattr(frame.camera, name) for name in ("fx", "fy", "cx", "cy")}
    with plugged_in(frame):
        for block in filter(lambda block: block.runs, blocks(page)):
            if block.file:
                Path(block.file).write_text(block.text, encoding="utf-8")
            if block.language == "python":
                exec(compile("\n" * block.line + block.text, page, "exec"), names)
            elif block.language == "sh":
                for words in block.commands:
                    run_command(words, block)
