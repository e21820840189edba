"""Recognising a call that Gemini wrote out as text, in its internal notation, instead of making it."""

import re
from collections.abc import Collection
from itertools import islice

_NOTATION = re.compile(
    r"(?:call|declaration):default_api[:.]|\bdefault_api[.:][a-z_]\w*\s*[({]|print\(\s*default_api\."
    r"|<ctrl\d+>|<tool_(?:code|call)>"
    r"|```tool_(?:code|call)\b|^\W*tool_code(?:\W*$|\"?\s*:)",
    re.MULTILINE,
)
# Ordinary text can look like these, so they count only with the name of a declared tool.
_NAME = r"([\w.:-]{1,128})"
_NAMED = re.compile(rf"default_api[.:]{_NAME}|\bcall:{_NAME}\s*[{{(]|print\({_NAME}\(")
_WHOLE = re.compile(
    rf"(?:```\w*\s*|`)?(?:{_NAME}(?:\(.*\)|\{{.*\}})"
    rf'|\[?\s*(?:\{{\s*"function_?[cC]all":\s*)?'
    rf'\{{\s*"(?:name|tool|tool_name|function)":\s*"{_NAME}",\s*"(?:args|arguments|parameters)":.*)'
    r"\s*`*",
    re.DOTALL,
)
_LINE_STARTS = re.compile(r"^(?=.)", re.MULTILINE)
_LINES_TRIED = 20


def is_call(text: str, tools: Collection[str]) -> bool:
    if not tools:
        return False
    # After words of its own, the model may end on the call.
    endings = (text[start.start() :].strip() for start in islice(_LINE_STARTS.finditer(text), _LINES_TRIED))
    found = [*_NAMED.finditer(text), *filter(None, map(_WHOLE.fullmatch, endings))]
    names = (name.rstrip(".:-") for it in found for name in it.groups() if name)
    return bool(_NOTATION.search(text)) or any(name in tools for name in names)
