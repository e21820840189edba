"""A schema's `pattern`, which is a JavaScript regular expression unless a Python type declared it."""

import functools
import re
from collections.abc import Callable
from contextlib import suppress

import regress
from pydantic_core import SchemaError, SchemaValidator, core_schema

from surecall.api.errors import DefinitionError

_Matcher = Callable[[str], object]

_TOKEN = re.compile(r"\[(?:\\.|[^\\\]])*\]|\\.|.", re.DOTALL)
_SET = r"\\[pP]\{[\w=]*\}|\\[dDsSwW]"
_IN_CLASS = re.compile(rf"(?P<sets>-?(?:(?:{_SET})-?)+)|\\.", re.DOTALL)
# Python's and Rust's, which JavaScript would misread as plain characters.
_POSIX_CLASS = re.compile(r"\[:[a-z]+:\]")
_FOREIGN = re.compile(rf"(?<!\\)(?:\\\\)*(?:\\[AZzpP]|\\x\{{|{_POSIX_CLASS.pattern})")
# Rust would read these otherwise: an empty class, a difference of classes, and a place inside a character.
_NOT_FOR_RUST = re.compile(r"\[\]|\[(?:\\.|[^\\\]])*--|\\B")
_FLAGS = re.compile(r"\(\?[-ims]")
_SPACE = r"\t-\r\p{Zs}\u2028\u2029\ufeff"
_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": _SPACE}
_FOR_RUST = {
    **{rf"\{name}": f"[{members}]" for name, members in _CLASSES.items()},
    **{rf"\{name.upper()}": f"[^{members}]" for name, members in _CLASSES.items()},
    ".": r"[^\n\r\u2028\u2029]",
    r"\b": r"(?-u:\b)",
    "[^]": "(?s:.)",
}
_IN_RUST_CLASS = {**_FOR_RUST, ".": ".", r"\b": r"\x08", "[": r"\[", "&": r"\&", "~": r"\~"}


class Native(str):
    """A pattern from a pydantic field, which means what it means to pydantic."""

    __slots__ = ()


@functools.lru_cache(maxsize=None, typed=True)
def matcher(pattern: str) -> _Matcher:
    if not isinstance(pattern, Native):
        tokens = [_strict(token) for token in _TOKEN.findall(pattern)]
        with suppress(regress.RegressError):
            if not _POSIX_CLASS.search(pattern):
                exact = regress.Regex("".join(tokens), "u").find
                if any(map(_NOT_FOR_RUST.match, tokens)) or _FLAGS.search(pattern):
                    return exact
                return _linear("".join(map(_for_rust, tokens))) or exact
        with suppress(regress.RegressError):
            if not _FOREIGN.search(pattern):
                return regress.Regex(pattern).find
    try:  # Servers written in Python and Rust publish their own patterns as they are.
        return _linear(pattern) or re.compile(re.sub(r"(?<!\\)\$$", r"\\Z", pattern)).search
    except re.error as error:
        raise DefinitionError(f"the pattern {pattern!r} is invalid ({error}); correct it") from None


def _linear(pattern: str) -> _Matcher | None:
    """No text can make Rust's engine slow, and so stall the worker. It lacks look-around."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=str(pattern))).isinstance_python
    except SchemaError:
        return None


def _strict(token: str) -> str:
    r"""Without the liberties, such as `\:` and `[\w-.]`, that JavaScript allows only where `\p{L}` is not."""
    if not token.startswith("["):
        return _escape(token)
    return _IN_CLASS.sub(lambda it: it[0].replace("-", r"\x2d") if it["sets"] else _escape(it[0]), token)


def _escape(token: str) -> str:
    if len(token) != 2 or token[0] != "\\" or (token[1].isalnum() and token.isascii()):
        return token
    return rf"\x{ord(token[1]):02x}" if token.isascii() else token[1]


def _for_rust(token: str) -> str:
    if token in _FOR_RUST or not token.startswith("["):
        return _FOR_RUST.get(token, token)
    members = re.findall(r"\\.|.", token[1:-1], re.DOTALL)
    return f"[{''.join(_IN_RUST_CLASS.get(it, it) for it in members)}]"
