"""Printing. What users and the model wrote is shown as text, never as markup or terminal control."""

import json
import re
import sys
from typing import Annotated

import typer
from pydantic_core import to_json

from surecall.api.errors import ConfirmationRefused, SurecallError

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, errors included.")]

_ISOLATED = re.compile("\u2068([^\u2068\u2069\n]*)\u2069")


def inert(text: str) -> str:
    """Without escape sequences or direction overrides, which could redraw a confirmation prompt."""
    # The marks around a right-to-left value in a summary affect only what is between them.
    parts = _ISOLATED.split(text)
    return "".join(
        f"\u2068{_printable(it)}\u2069" if at % 2 else _printable(it) for at, it in enumerate(parts)
    )


def _printable(text: str) -> str:
    return "".join(
        char if char.isprintable() or char in "\n\t\u200c\u200d\u00a0\u3000" else "\ufffd" for char in text
    )


def one_line(text: str) -> str:
    return " ".join(text.split())


def as_json(value: object) -> str:
    """On one line, for a person to read."""
    return json.dumps(value, ensure_ascii=False)


def print_json(value: object) -> None:
    print(json.dumps(json.loads(to_json(value))))


def report(error: SurecallError) -> int:
    """Print an error in the form that the command line asked for, and return the exit status."""
    if "--json" in sys.argv:
        reason = {"reason": error.reason} if isinstance(error, ConfirmationRefused) else {}
        print_json({"error": {"code": error.code, "message": str(error), **reason}})
    print(f"Error: {inert(str(error))}", file=sys.stderr)
    return 1
