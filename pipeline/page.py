"""The pieces of a self-contained HTML or Markdown page. Plain text is escaped wherever it goes in."""

import base64
import re
from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files

import numpy as np

from minimarket.core.pictures import encode_picture


class Html(str):
    """Markup, as opposed to text."""


def as_markdown(text: str) -> str:
    """On one line, with nothing that would become emphasis, a link or a table's border."""
    return re.sub(r"[\\`*\[\]<>|&#!~$@]|:(?=\S)|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def tag(name: str, /, *content: str, **attributes: object) -> Html:
    """An element. In an attribute's name, `_` is a hyphen, or nothing at the end: `stroke_width`, `class_`."""
    given = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items())
    inside = "".join(part if isinstance(part, Html) else escape(part) for part in content)
    return Html(f"<{name}{given}>" if name in ("img", "meta") else f"<{name}{given}>{inside}</{name}>")


def section(title: str, text: str, *content: Html) -> Html:
    return tag("section", tag("h2", title), tag("p", text), *content)


def figure(picture: np.ndarray | Html, caption: str) -> Html:
    if isinstance(picture, np.ndarray):
        data = base64.b64encode(encode_picture(picture, ".jpg", 88)).decode()
        picture = tag("img", src=f"data:image/jpeg;base64,{data}", alt=caption)
    return tag("figure", picture, tag("figcaption", caption))


def row(*figures: Html) -> Html:
    return tag("div", *figures, class_="row")


def table(headings: Sequence[str], rows: Iterable[Sequence[str | float | None]]) -> Html:
    def cell(value: str | float | None) -> Html:
        return tag("td", "–" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value))

    body = (tag("tr", *map(cell, values)) for values in rows)
    return tag("div", tag("table", tag("tr", *(tag("th", text) for text in headings)), *body), class_="table")


def page(title: str, summary: str, headlines: dict[str, str], sections: Iterable[Html]) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Html((files("minimarket.pipeline") / "page.css").read_text(encoding="utf-8"))),
    )
    cards = (tag("div", tag("strong", value), name) for name, value in headlines.items())
    header = tag("header", tag("h1", title), tag("p", summary), tag("div", *cards, class_="headlines"))
    return "<!doctype html>\n" + tag("html", head, tag("body", header, *sections), lang="en")
