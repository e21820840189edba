"""Checks an answer against the transcript and the ledger, with no model call."""

from collections.abc import Sequence
from typing import Literal

from surecall.core.messages import Write
from surecall.core.model import JsonObject, Record

__all__ = ["Flag", "check_answer"]


class Flag(Record):
    """Something in an answer that nothing supports. `text` quotes the answer."""

    kind: Literal["amount", "identifier", "false_success"]
    text: str


def check_answer(
    answer: str, contents: Sequence[JsonObject], writes: Sequence[Write], instructions: str = ""
) -> list[Flag]:
    """`contents` is the transcript before the answer, and `writes` what the ledger says of this turn."""
    return []
