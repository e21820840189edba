"""Checks an answer against the transcript and the ledger, with no model call."""

from collections.abc import Sequence

from surecall.core.answer_check import amounts, claims, deeds, identifiers
from surecall.core.answer_check.evidence import Evidence, plain, read_from_files
from surecall.core.messages import Flag, Write
from surecall.core.model import JsonObject

__all__ = ["Flag", "check_answer"]

MAX_ANSWER_CHARACTERS = 20_000
MAX_FLAG_CHARACTERS = 120


def check_answer(
    answer: str, contents: Sequence[JsonObject], writes: Sequence[Write], instructions: str = ""
) -> list[Flag]:
    """`contents` is the transcript before the answer, and `writes` what the ledger says of this turn."""
    text = plain(answer[:MAX_ANSWER_CHARACTERS])
    false_claims = deeds.unsupported(claims.find(text), text, contents, writes)
    unsupported = _unsupported(text, Evidence(contents, writes, instructions))
    if unsupported:
        quoted, is_reading = read_from_files(contents)
        if is_reading:
            unsupported = []
        elif quoted:
            unsupported = _unsupported(text, Evidence(contents, writes, "\n".join([instructions, *quoted])))
    return [*unsupported, *(Flag(kind="false_success", text=it[:MAX_FLAG_CHARACTERS]) for it in false_claims)]


def _unsupported(text: str, evidence: Evidence) -> list[Flag]:
    return [
        *(Flag(kind="amount", text=it[:MAX_FLAG_CHARACTERS]) for it in amounts.unsupported(text, evidence)),
        *(
            Flag(kind="identifier", text=it[:MAX_FLAG_CHARACTERS])
            for it in identifiers.unsupported(text, evidence)
        ),
    ]
