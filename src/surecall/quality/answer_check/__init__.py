"""Checks an answer against the transcript and the ledger, with no model call."""

import re
from collections.abc import Sequence

from surecall.api.messages import Flag, Write
from surecall.base_models import JsonObject
from surecall.quality.answer_check import amounts, claim_support, claims, identifiers
from surecall.quality.answer_check.evidence import Evidence, plain, read_from_files
from surecall.rules.sentences import ENGLISH, Sentences

__all__ = ["Flag", "check_answer", "without_claims"]

MAX_ANSWER_CHARACTERS = 20_000
MAX_FLAG_CHARACTERS = 120
_AFTER_SENTENCE = re.compile(r"(?<=[\n。！？])|(?<=[.!?]\s)")


def check_answer(
    answer: str,
    contents: Sequence[JsonObject],
    writes: Sequence[Write],
    instructions: str = "",
    effects: claim_support.Effects | None = None,
    earlier_writes: Sequence[Write] = (),
    sentences: Sentences = ENGLISH,
) -> list[Flag]:
    """`contents` is the transcript before the answer, and `writes` what the ledger says of this turn.

    `instructions` is any other text that counts as support. `effects` has what each tool is declared as, and
    `earlier_writes` what the ledger says of earlier turns, also of those that the transcript no longer shows.
    `sentences` are Surecall's own for this user, which the model may repeat.
    """
    text = plain(answer[:MAX_ANSWER_CHARACTERS])
    false_claims = claim_support.unsupported(
        claims.find(text), text, contents, writes, effects or {}, earlier_writes, sentences
    )
    unsupported = _unsupported(text, Evidence(contents, writes, instructions))
    if unsupported:
        quoted, is_reading = read_from_files(contents)
        if is_reading:
            unsupported = []
        elif quoted:
            unsupported = _unsupported(text, Evidence(contents, writes, "\n".join([instructions, *quoted])))
    return [*unsupported, *(Flag(kind="false_success", text=it[:MAX_FLAG_CHARACTERS]) for it in false_claims)]


def without_claims(
    answer: str, flagged: Sequence[str], contents: Sequence[JsonObject], effects: claim_support.Effects
) -> str:
    """The answer less each sentence with a flagged claim, unless that can only be a report of a result."""

    def is_false(claim: claims.Claim) -> bool:
        is_flagged = any(it in claim.text or claim.text in it for it in flagged)
        return is_flagged and not claim_support.is_report(claim, contents, effects)

    sentences = _AFTER_SENTENCE.split(answer[:MAX_ANSWER_CHARACTERS])
    false_in = [list(filter(is_false, claims.find(plain(it)))) for it in sentences]
    if false_in[0] or any(claim.own for found in false_in for claim in found):
        return ""  # The answer rests on it: what follows, such as when the money will arrive, misleads too.
    kept = "".join(sentence for sentence, found in zip(sentences, false_in, strict=True) if not found)
    return "" if any(map(is_false, claims.find(plain(kept)))) else kept


def _unsupported(text: str, evidence: Evidence) -> list[Flag]:
    return [
        *(Flag(kind="amount", text=it[:MAX_FLAG_CHARACTERS]) for it in amounts.unsupported(text, evidence)),
        *(
            Flag(kind="identifier", text=it[:MAX_FLAG_CHARACTERS])
            for it in identifiers.unsupported(text, evidence)
        ),
    ]
