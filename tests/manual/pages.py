"""The manual's pages and their fenced blocks."""

import re
import textwrap
from typing import NamedTuple

from tests.helpers.paths import ROOT

PAGES = {
    page.name: page for page in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*/*.md")))
}


class Block(NamedTuple):
    page: str
    language: str
    text: str


def blocks(page):
    found = re.findall(
        r"^( *)```(.*)\n((?s:.*?))^\1```", PAGES[page].read_text(encoding="utf-8"), re.MULTILINE
    )
    return [Block(page, language, textwrap.dedent(text)) for _, language, text in found]


def block(page, phrase):
    found = [it for it in blocks(page) if phrase in it.text]
    assert len(found) == 1, f"{len(found)} blocks of {page} hold {phrase!r}"
    return found[0]
