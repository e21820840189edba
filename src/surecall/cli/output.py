"""Printing. What users and the model wrote is shown as text, never as markup or terminal control."""

import json
import sys
from typing import Annotated

import typer
from pydantic_core import to_json

from surecall.api.errors import ApprovalRefused, ConfirmationRefused, SurecallError
from surecall.printable import inert

JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, errors included.")]


def as_json(value: object) -> str:
    """On one line, for a person to read."""
    return json.dumps(value, ensure_ascii=False)


def print_json(value: object) -> None:
    print(json.dumps(json.loads(to_json(value))))


def report(error: SurecallError) -> int:
    """Print an error in the form that the command line asked for, and return the exit status."""
    if "--json" in sys.argv:
        reason = {"reason": error.reason} if isinstance(error, ApprovalRefused | ConfirmationRefused) else {}
        print_json({"error": {"code": error.code, "message": str(error), **reason}})
    print(f"Error: {inert(str(error))}", file=sys.stderr)
    return 1
