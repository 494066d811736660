import ast
import re
import shlex
import tomllib
from importlib.util import find_spec
from urllib.parse import unquote, urlsplit

import pytest
import typer
import yaml

import minimarket
from minimarket.cli import app
from tests.docs.pages import PAGES, ROOT, anchors, blocks, links, quoted

COMMANDS = typer.main.get_command(app).commands
READERS = {"python": ast.parse, "toml": tomllib.loads, "yaml": yaml.safe_load}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def options(*commands):
    return {option for command in commands for parameter in command.params for option in parameter.opts}


def parse(words):
    COMMANDS[words[1]].make_context(words[1], words[2:])


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for link in filter(lambda link: not link.scheme, map(urlsplit, links(page))):
        target = page.parent / unquote(link.path) if link.path else page
        if not target.exists() or (link.fragment and link.fragment not in anchors(target)):
            broken.append(link.geturl())
    assert not broken


@each_page
def test_every_block_parses_even_if_it_is_not_run(page):
    for block in blocks(page):
        assert block.language in (*READERS, "sh", "csv", "json", "mermaid", "text", ""), block
        if block.language in READERS:
            READERS[block.language](block.text)
        for words in block.commands if block.language == "sh" else []:
            if words[0] == "minimarket":
                parse(words)
            elif words[0].startswith(("scripts/", ".ci/")):
                assert (ROOT / words[0]).is_file(), block


@each_page
def test_the_commands_options_and_benchmarks_that_a_page_names_exist(page):
    scripts = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("benchmarks/**/*.py"))
    known = options(*COMMANDS.values()) | {"--help", "--version"} | set(re.findall(r"--[a-z][\w-]*", scripts))
    for text in quoted(page):
        named = set(re.findall(r"(?<![\w-])--[a-z][\w-]*", text))
        if command := re.match(r"minimarket ([a-z]+)", text):
            assert named <= options(COMMANDS[command[1]]) | {"--help"}, text
        elif text.startswith(("--", *COMMANDS)):
            assert named <= known, text
    text = page.read_text(encoding="utf-8")
    assert [name for name in re.findall(r"-m (benchmarks\.[a-z]\w*)", text) if not find_spec(name)] == []
    assert set(re.findall(r"\bminimarket\.(\w+)\(", text)) <= set(minimarket.__all__)


def test_every_command_and_public_name_is_in_the_python_page():
    assert {*COMMANDS, *minimarket.__all__} - set(quoted(ROOT / "docs/python.md")) == set()


def test_every_page_can_be_reached_from_the_readme():
    reached = [PAGES[0]]
    for page in reached:
        linked = {(page.parent / urlsplit(link).path).resolve() for link in links(page)}
        reached += [other for other in PAGES if other.resolve() in linked and other not in reached]
    assert set(reached) == set(PAGES)


@pytest.mark.parametrize("name", COMMANDS)
def test_the_examples_in_a_commands_help_parse(name):
    examples = [shlex.split(line) for line in COMMANDS[name].epilog.partition("Example:\n")[2].splitlines()]
    assert examples
    for words in examples:
        parse(words)
