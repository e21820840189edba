"""An answer's Markdown as a tree of a few harmless elements, from which a page can build its DOM."""

import re
from collections.abc import Sequence
from typing import Annotated, Literal, Self

from fastapi import Depends
from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from pydantic import BaseModel, Field, model_validator

from surecall.server.bodies import JsonBody
from surecall.server.inputs import Body
from surecall.server.routing import routes

MAX_CHARACTERS = 32_000
MAX_TEXTS = 100
# The parser drops what is nested 20 deep.
_MAX_DEPTH = 16
# The parser fills short rows up, so a few characters can stand for many cells.
_MAX_CELLS = 10_000
_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
# Surecall's masks, as in ****4242 and u***@example.com, would pair up as emphasis.
_MASK = re.compile(r"\*{4,}|\*{3}(?=@)")

Tag = Literal[
    "p", "heading", "blockquote", "ul", "ol", "li", "pre", "hr", "table", "thead", "tbody", "tr", "th", "td",
    "strong", "em", "s", "code", "a",
]  # fmt: skip

router = routes("/v1", "conversations")


class Element(BaseModel):
    """A string among `children` is text, and never markup."""

    tag: Tag
    children: list["Element | str"] = []
    href: str | None = Field(None, description="Of `a`: an http, https or mailto address.")
    start: int | None = Field(None, description="Of `ol`: its first number.")
    align: str | None = Field(None, description="Of `th` and `td`: left, center or right.")


class Texts(Body):
    texts: list[str] = Field(max_length=MAX_TEXTS)

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if sum(map(len, self.texts)) > MAX_CHARACTERS:
            raise ValueError(f"the texts may have {MAX_CHARACTERS:,} characters together")
        return self


class Parsed(BaseModel):
    trees: list[list[Element | str]]


@router.post("/markdown", response_model_exclude_none=True)
def parse_markdown(body: Annotated[Texts, Depends(JsonBody(Texts))]) -> Parsed:
    """The blocks of each text. HTML stays text, and an image becomes a link."""
    return Parsed(trees=[parse(text) for text in body.texts])


class _Parser(MarkdownIt):
    def __init__(self, *more_rules: str) -> None:
        super().__init__("commonmark", {"html": False})
        # A reference's definition would be text that nobody sees.
        self.enable(["strikethrough", *more_rules]).disable("reference")
        self.inline.ruler.before("emphasis", "mask", _mask)

    def validateLink(self, url: str) -> bool:
        return bool(_LINK.match(url))


def _mask(state: StateInline, silent: bool) -> bool:
    if not (found := _MASK.match(state.src, state.pos, state.posMax)):
        return False
    state.pending += "" if silent else found[0]
    state.pos = found.end()
    return True


_WITH_TABLES, _WITHOUT_TABLES = _Parser("table"), _Parser()


class _TooDeep(Exception):
    pass


def parse(text: str) -> list[Element | str]:
    """Text that is nested too deeply comes back as one plain paragraph."""
    root = Element(tag="p")
    parser = _WITH_TABLES if _most_cells(text) <= min(_MAX_CELLS, 2 * len(text)) else _WITHOUT_TABLES
    try:
        _build(parser.parse(text), [root])
    except _TooDeep:
        return [Element(tag="p", children=[text])]
    return root.children


def _most_cells(text: str) -> int:
    """A table ends at an empty line."""
    blocks = (re.split(r"[\r\n]+", block) for block in re.split(r"\r?\n\r?\n", text))
    return sum(len(lines) * max(line.count("|") for line in lines) for lines in blocks)


def _build(tokens: Sequence[Token], path: list[Element]) -> None:
    """Adds to the last of `path`, which holds the elements that are open."""
    for token in tokens:
        if len(path) > _MAX_DEPTH:
            raise _TooDeep
        if token.type == "inline":
            _build(token.children or (), path)
        elif token.nesting < 0:
            path.pop()
        elif token.nesting > 0:
            path[-1].children.append(opened := _opened(token))
            path.append(opened)
        elif leaf := _leaf(token):
            path[-1].children.append(leaf)


def _opened(token: Token) -> Element:
    tag = "heading" if token.type == "heading_open" else token.tag
    align = str(token.attrs.get("style", "")).removeprefix("text-align:")
    return Element.model_validate(token.attrs | {"tag": tag, "align": align or None})


def _leaf(token: Token) -> Element | str:
    match token.type:
        case "softbreak" | "hardbreak":
            return "\n"
        case "hr":
            return Element(tag="hr")
        case "code_inline":
            return Element(tag="code", children=[token.content])
        case "fence" | "code_block":
            return Element(tag="pre", children=[token.content.removesuffix("\n")])
        case "image":
            return Element(tag="a", href=str(token.attrs["src"]), children=[token.content])
    return token.content
