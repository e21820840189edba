"""On a channel that has only text: which message decides which card, and how cards are written out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple

from surecall.api.messages import Confirmation
from surecall.rules.sentences import Sentences, as_typed, fill

_WITH_NUMBER = re.compile(r"(.*[^0-9 ]|.*[0-9](?= )) ?([0-9]{1,3})")
_LONGEST_ANSWER = 200

Miss = Literal["too_early", "number_needed"]


class TypedAnswer(NamedTuple):
    approve: bool
    number: int | None = None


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


def card_meant(answer: TypedAnswer, sent_at: datetime, open_cards: Sequence[Listing]) -> Listing | Miss:
    """A bare answer needs a card that was shown alone, and not one that is merely left over."""

    def was_read(since: datetime | None) -> bool:
        return since is not None and since <= sent_at

    for card in open_cards:
        if answer.number is None and len(open_cards) == 1 and was_read(card.alone_from):
            return card
        if answer.number is not None and answer.number == card.number and was_read(card.numbered_from):
            return card
    has_read_any = any(was_read(it.numbered_from) or was_read(it.alone_from) for it in open_cards)
    return "number_needed" if has_read_any else "too_early"


def listed(open_cards: Sequence[Listing], last_number: int, readable_from: datetime) -> list[Listing]:
    """After writing the cards out. Each keeps its number and first time, so a repeat changes nothing."""
    if len(open_cards) == 1:
        return [replace(it, alone_from=it.alone_from or readable_from) for it in open_cards]
    free = iter(range(last_number + 1, last_number + 1 + len(open_cards)))
    return [
        replace(it, number=it.number or next(free), numbered_from=it.numbered_from or readable_from)
        for it in open_cards
    ]


def written_out(
    cards: Sequence[Confirmation], listings: Sequence[Listing], sentences: Sentences
) -> list[str]:
    """One paragraph for each card, and one on how to answer."""
    words = {"yes": sentences.yes[0], "no": sentences.no[0]}
    paragraphs = ["\n".join([card.summary, *card.warnings]) for card in cards]
    if len(cards) < 2:
        return [f"{it}\n{fill(sentences.how_to_answer, **words)}" for it in paragraphs]
    numbered = [f"{listing.number}. {it}" for listing, it in zip(listings, paragraphs, strict=True)]
    return [*numbered, fill(sentences.how_to_answer_several, **words, number=listings[0].number)]
