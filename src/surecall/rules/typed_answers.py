"""On a channel that has only text: which message decides which card, and how cards are written out."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple

from surecall.api.approvals import ApprovalRequest
from surecall.api.messages import Confirmation
from surecall.rules.sentences import Sentences, as_typed, fill

_WITH_NUMBER = re.compile(r"(.*[^0-9 ]|.*[0-9](?= )) ?([0-9]{1,3}|[1-9][0-9]{5})")
_LONGEST_ANSWER = 200
_CODES = range(100_000, 1_000_000)

Miss = Literal["too_early", "number_needed", "no_longer_open"]


class TypedAnswer(NamedTuple):
    approve: bool
    number: int | None = None

    @property
    def has_code(self) -> bool:
        """Its number is a request's, and no card's."""
        return self.number is not None and self.number in _CODES


@dataclass(frozen=True)
class Listing:
    """How a card has been written out. The times say from when the user can have read it so."""

    confirmation_id: str
    number: int | None = None
    numbered_from: datetime | None = None
    alone_from: datetime | None = None


def answer_in(text: str, sentences: Sentences) -> TypedAnswer | None:
    """None unless the whole text is a yes or a no, with or without a card's number."""
    if len(text := text.strip()) > _LONGEST_ANSWER:
        return None
    meanings = {as_typed(word): True for word in sentences.yes} | dict.fromkeys(
        map(as_typed, sentences.no), False
    )
    if (typed := as_typed(text)) in meanings:
        return TypedAnswer(meanings[typed])
    found = _WITH_NUMBER.fullmatch(typed)
    return TypedAnswer(meanings[found[1]], int(found[2])) if found and found[1] in meanings else None


def card_meant(
    answer: TypedAnswer, sent_at: datetime, open_cards: Sequence[Listing], *, has_rival: bool = False
) -> Listing | Miss:
    """A bare answer needs a card that was shown alone, and not one that is merely left over.

    `has_rival`: a request for approval waits for the user too.
    """

    def was_read(since: datetime | None) -> bool:
        return since is not None and since <= sent_at

    for card in open_cards:
        if answer.number is None and len(open_cards) == 1 and not has_rival and was_read(card.alone_from):
            return card
        if answer.number is not None and answer.number == card.number and was_read(card.numbered_from):
            return card
    has_read_any = any(was_read(it.numbered_from) or was_read(it.alone_from) for it in open_cards)
    return "number_needed" if has_read_any else "too_early"


def listed(
    open_cards: Sequence[Listing], last_number: int, readable_from: datetime, *, has_rival: bool = False
) -> list[Listing]:
    """After writing the cards out. Each keeps its number and first time, so a repeat changes nothing."""
    if len(open_cards) == 1 and not has_rival:
        return [replace(it, alone_from=it.alone_from or readable_from) for it in open_cards]
    free = iter(range(last_number + 1, last_number + 1 + len(open_cards)))
    return [
        replace(it, number=it.number or next(free), numbered_from=it.numbered_from or readable_from)
        for it in open_cards
    ]


def written_out(
    cards: Sequence[Confirmation],
    listings: Sequence[Listing],
    sentences: Sentences,
    *,
    has_rival: bool = False,
) -> list[str]:
    """One paragraph for each card, and one on how to answer."""
    words = {"yes": sentences.yes[0], "no": sentences.no[0]}
    paragraphs = ["\n".join([card.summary, *card.warnings]) for card in cards]
    if len(cards) < (1 if has_rival else 2):
        return [f"{it}\n{fill(sentences.how_to_answer, **words)}" for it in paragraphs]
    numbered = [f"{listing.number}. {it}" for listing, it in zip(listings, paragraphs, strict=True)]
    return [*numbered, fill(sentences.how_to_answer_several, **words, number=listings[0].number)]


def code_of(request: ApprovalRequest) -> int:
    """It changes with the plan. So whoever types it has read this plan, whenever and however it was sent."""
    return _CODES[zlib.crc32(request.id.encode()) % len(_CODES)]


def request_written_out(request: ApprovalRequest, sentences: Sentences) -> str:
    """With how to answer it or, where it is not the user's turn, how to withdraw it."""
    words = {"yes": sentences.yes[0], "no": sentences.no[0], "number": code_of(request)}
    if not request.waits_for_requester:
        return sentences.of_write("how_to_withdraw", request.summary, **words)
    return "\n".join([request.summary, *request.warnings, fill(sentences.how_to_answer_request, **words)])
