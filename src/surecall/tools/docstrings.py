"""Dividing a docstring between a tool's description, its parameters and further notes."""

import dataclasses
import inspect
import re
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any, NamedTuple

import griffe

from surecall.tools import callables
from surecall.tools.invocation import Function, label

_PARAMETERS_HEADING = re.compile(r"(?i)(?:keyword |other )?(?:args|arguments|params|parameters):")
# Sphinx's `:param int name: text`, Google's `name (int): text`, and NumPy's `name, other : int`.
_ENTRY = re.compile(
    r"(?::(?P<field>\w+) (?:[^:]* )?)?(?P<name>\w+)(?:(?: ?\(.*?\))?: ?(?P<text>.*)|(?:, \w+)*(?: : .*)?)"
)


class Docs(NamedTuple):
    description: str
    parameters: dict[str, str]
    notes: list[str]
    """All else, such as what the tool returns and raises."""


def of(fn: Function, owner: type | None = None) -> Docs:
    """The outermost docstring counts. A class's comes before that of its method, and both are used."""
    layers = callables.layers(fn)
    names = inspect.signature(layers[-1]).parameters
    objects = [type(it) for it in layers if not (inspect.isroutine(it) or isinstance(it, partial))]
    of_classes = [_text_of(it) for it in (owner, *objects) if it]
    texts = dict.fromkeys(filter(None, [_text_of(owner), *map(_text_of, layers)]))
    description, parameters, notes = "", dict[str, str](), list[str]()
    is_replaced = False
    for text in texts:
        docs = _parsed(text, names)
        if is_replaced:
            parameters = docs.parameters | parameters
            continue
        notes += [docs.description] * bool(description) + docs.notes
        description, parameters = description or docs.description, parameters | docs.parameters
        is_replaced = text not in of_classes
    return Docs(description, parameters, [note for note in notes if note])


def _text_of(source: Any) -> str:
    text = source.__doc__ if source is not None and isinstance(source.__doc__, str) else ""
    kind = source if inspect.isclass(source) else type(source)
    # Python wrote these two, and they say nothing of what the tool does.
    is_generated = dataclasses.is_dataclass(kind) and text.startswith(f"{label(kind)}(")
    return "" if is_generated or text == partial.__doc__ else inspect.cleandoc(text)


def _parsed(text: str, names: Collection[str]) -> Docs:
    style: griffe.DocstringStyle = "google"
    if re.search(r"^:(param|arg|returns?|raises)\b", text, re.MULTILINE):
        style = "sphinx"
    elif re.search(r"^\w[\w ]*\n-{3,}$", text, re.MULTILINE):
        style = "numpy"
    else:  # griffe sees a section only after a blank line.
        text = re.sub(r"(?<=.)\n(?=(Args|Arguments|Parameters|Returns|Raises):\n)", "\n\n", text)
    prose = []
    parameters: dict[str, str] = {}
    # The leading line keeps the indentation of a docstring that opens with a section.
    for section in griffe.parse(griffe.Docstring(f".\n\n{text}"), style, warnings=False):
        if isinstance(section, griffe.DocstringSectionText):
            prose.append(section.value)
        elif isinstance(section, griffe.DocstringSectionAdmonition):
            prose.append(f"{section.title}: {section.value.description}")
        elif isinstance(section, griffe.DocstringSectionParameters | griffe.DocstringSectionOtherParameters):
            parameters |= {it.name: _one_line(it.description) for it in section.value if it.name in names}
    description = "\n\n".join(prose).removeprefix(".").strip()
    rest = "\n".join(_unplaced(text, description, parameters))
    return Docs(description, parameters, [re.sub(r"\n{3,}", "\n\n", rest).strip()])


def _unplaced(text: str, description: str, parameters: dict[str, str]) -> Iterator[str]:
    """The lines that are in neither. griffe drops what it cannot parse, so they are taken from the text."""
    placed = f" {_one_line(' '.join([description, *parameters.values()]))} "
    text = re.sub(r"(?m)^(\w[\w ]*)\n-{3,}$", r"\1:", text)
    for line in text.splitlines():
        said = _one_line(line)
        if re.fullmatch(r"-{3,}|:rtype:.*", said) or _PARAMETERS_HEADING.fullmatch(said):
            continue
        entry = _ENTRY.fullmatch(said)
        if entry and entry["name"] in parameters and f" {said} " not in placed:
            if entry["field"] == "type" or not entry["text"]:
                continue
            said = entry["text"]
        if said and f" {said} " in placed:
            placed = placed.replace(f" {said} ", " ", 1)
        else:
            yield line


def _one_line(text: str) -> str:
    return " ".join(text.split())
