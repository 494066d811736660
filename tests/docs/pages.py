"""The manual's pages, taken apart: their blocks, their links and what they quote."""

import re
import shlex
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    text: str
    runs: bool
    """False below `<!-- not run: REASON -->`."""

    @property
    def file(self):
        """The name in a first line such as `# spread.yaml`."""
        return (named := re.match(r"# ([\w/-]+\.\w+)\n", self.text)) and named[1]

    @property
    def commands(self):
        lines = self.text.replace("\\\n", " ").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]

    def __str__(self):
        return f"{self.page.name}, line {self.line}"


def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page):
    tokens = _tokens(page)
    return [
        Block(page, token.map[0] + 1, token.info, token.content, not re.match(r"<!-- not run: \w", before.content))
        for before, token in pairwise([tokens[0], *tokens])
        if token.type == "fence"
    ]


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or []]


def quoted(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    return [
        token.attrs.get("href") or token.attrs["src"] for token in _inline(page) if token.type in ("link_open", "image")
    ]


def anchors(page):
    """As GitHub makes them from the headings."""
    tokens = _tokens(page)
    titles = (title.content for token, title in pairwise(tokens) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}
