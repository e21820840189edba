"""The two ends of `chat.receive`: settling for good what a message is, and writing the reply."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Self

from surecall.activities.model.load import Loaded, load
from surecall.activities.runtime import Runtime
from surecall.api.approvals import ApprovalDecision, ApprovalRequest
from surecall.api.errors import MessageConflict
from surecall.api.messages import CardState, Message, Principal
from surecall.journal.entries import DecisionRefused, TypedDecision
from surecall.rules import endings, typed_answers
from surecall.rules.ledger import State
from surecall.rules.sentences import STANDARD, Sentences
from surecall.rules.step_draft import digest_of
from surecall.rules.typed_answers import Listing, Miss, TypedAnswer
from surecall.store import (
    approvals,
    calls,
    confirmations,
    journal,
    late_outcomes,
    ledger,
    text_channel,
    transcript,
    waking,
)
from surecall.store.confirmations import Card
from surecall.store.database import Tx
from surecall.workflows.payloads import ModelRequest, Reading, ReadTextRequest, TextReply, WriteTextRequest


@dataclass(frozen=True)
class _OpenCards:
    """Only the last step can have any."""

    conversation: str
    message_id: str
    cards: list[Card]
    listings: list[Listing]
    last_number: int
    """Numbers run on through a turn, so that a stray "yes 1" cannot meet another card."""

    @classmethod
    def of(cls, tx: Tx, loaded: Loaded) -> Self:
        conversation, last = loaded.conversation.id, loaded.transcript.last
        if last is None or not (cards := confirmations.open_in_step(tx, conversation, last.seq)):
            return cls(conversation, "", [], [], 0)
        known = text_channel.listings_of(tx, conversation, last.message_id)
        listings = [known.get(it.id, Listing(it.id)) for it in cards]
        last_number = max((it.number or 0 for it in known.values()), default=0)
        return cls(conversation, last.message_id, cards, listings, last_number)

    def save(self, tx: Tx, listings: list[Listing]) -> None:
        changed = [it for it in listings if it not in self.listings]
        text_channel.save_listings(tx, self.conversation, self.message_id, changed)


def _sentences(loaded: Loaded, principal: Principal) -> Sentences:
    return (loaded.agent.sentences if loaded.agent else STANDARD).of(principal)


def _requests(tx: Tx, loaded: Loaded, principal: Principal) -> list[ApprovalRequest]:
    """Those that await approval. An agent without approvals or limits has none to look for."""
    last, tools = loaded.transcript.last, loaded.agent.tools.values() if loaded.agent else ()
    was_transferred = last and last.state.standing.agent
    if not (
        was_transferred
        or (loaded.agent and loaded.agent.delegates)
        or any(it.declared_terms.are_declared for it in tools)
    ):
        return []
    return approvals.open_in(tx, loaded.conversation.id, principal, for_staff=False)


async def read(runtime: Runtime, request: ReadTextRequest) -> Reading:
    """The first reading of a `message_id` is stored before anything follows from it, and is the only one."""
    message = request.message
    loaded = await load(
        runtime, ModelRequest(message_id=message.message_id, round=0, message=message, start=request.start)
    )
    return await runtime.database.write(_read, loaded, request)


def _read(tx: Tx, loaded: Loaded, request: ReadTextRequest) -> Reading:
    conversation, message = loaded.conversation.id, request.message
    text_channel.hold(tx, conversation)
    if reading := text_channel.reading_of(tx, conversation, message.message_id):
        if reading.digest != digest_of(message):
            raise MessageConflict(
                "This message_id was already used for another text or other files. Give each message its own."
            )
        return reading
    now = tx.now()
    if loaded.stored:  # It came through `send` before.
        reading = Reading(digest=digest_of(message))
    else:
        reading = _first_reading(tx, loaded, message, min(request.sent_at, now), request.is_busy)
    text_channel.add_reading(tx, conversation, message.message_id, reading, now)
    return reading


def _first_reading(tx: Tx, loaded: Loaded, message: Message, sent_at: datetime, is_busy: bool) -> Reading:
    digest, last, found = digest_of(message), loaded.transcript.last, _OpenCards.of(tx, loaded)
    sentences = _sentences(loaded, message.principal)
    answer = None if message.files else typed_answers.answer_in(message.text, sentences)
    requests = _requests(tx, loaded, message.principal) if answer else []
    if answer and answer.has_code and requests:
        named = [it for it in requests if typed_answers.code_of(it) == answer.number]
        if len(named) == 1:
            return _decide_request(tx, message, answer, named[0])
        return _missed(tx, loaded, message, answer, sent_at, "no_longer_open")
    if answer is None or answer.has_code:
        # It is about to withdraw the cards, and a "yes" that overtakes it must not approve them.
        found.save(tx, [Listing(it.confirmation_id, it.number) for it in found.listings])
        return Reading(digest=digest)
    is_with_staff = last and last.state.standing.handed_off
    if not found.cards and (is_with_staff or not is_busy):
        return Reading(digest=digest, approve=answer.approve)
    # As a message, an answer that comes during a turn would withdraw the turn's card or wait behind it.
    has_rival = any(it.waits_for_requester for it in requests)
    meant = typed_answers.card_meant(answer, sent_at, found.listings, has_rival=has_rival)
    if isinstance(meant, Listing):
        return Reading(digest=digest, approve=answer.approve, confirmation_id=meant.confirmation_id)
    return _missed(tx, loaded, message, answer, sent_at, meant)


def _missed(
    tx: Tx, loaded: Loaded, message: Message, answer: TypedAnswer, sent_at: datetime, miss: Miss
) -> Reading:
    typed = TypedDecision(id=message.message_id, approve=answer.approve, sent_at=sent_at)
    journal.append(tx, DecisionRefused(about=loaded.subject(), outcome=miss, typed=typed))
    return Reading(digest=digest_of(message), approve=answer.approve, miss=miss)


def _decide_request(tx: Tx, message: Message, answer: TypedAnswer, request: ApprovalRequest) -> Reading:
    """In the transaction that stores the reading, so it happens once."""
    reading = Reading(digest=digest_of(message), approve=answer.approve, miss="no_longer_open")
    key = request.write.key
    decision = ApprovalDecision(
        principal=message.principal,
        approval_id=request.id,
        approve=answer.approve,
        decision_id=message.message_id,
    )
    if approvals.decide(tx, key, decision).refusal:
        return reading
    waking.wake(tx, key)
    return reading.model_copy(update={"miss": None, "decided_write": key})


async def write(runtime: Runtime, request: WriteTextRequest) -> TextReply:
    """The cards in the reply are on show from now on."""
    asked = ModelRequest(message_id=request.turn_id, round=0, user=request.principal.user)
    return await runtime.database.write(_write, await load(runtime, asked), request)


def _write(tx: Tx, loaded: Loaded, request: WriteTextRequest) -> TextReply:
    conversation, sentences = loaded.conversation.id, _sentences(loaded, request.principal)
    text_channel.hold(tx, conversation)
    found = _OpenCards.of(tx, loaded)
    requests = _requests(tx, loaded, request.principal)
    has_rival = any(it.waits_for_requester for it in requests)
    is_current = (
        request.miss or request.decided_write or any(it.id in request.confirmation_ids for it in found.cards)
    )
    cards = [it.shown for it in found.cards] if is_current else []
    listings = []
    if cards:
        readable_from = tx.now() + _pause(tx, loaded)
        listings = typed_answers.listed(found.listings, found.last_number, readable_from, has_rival=has_rival)
        found.save(tx, listings)
    if request.miss:
        is_known = cards or request.miss == "no_longer_open"
        opening = [getattr(sentences, request.miss) if is_known else sentences.nothing_to_answer]
    elif request.decided_write and (entry := ledger.peek(tx, request.decided_write)):
        is_under_way = entry.state in (State.AWAITING_APPROVAL, State.IN_FLIGHT)
        confirmed = sentences.of_write("request_confirmed", entry.write.summary)
        opening = [confirmed if is_under_way else endings.note(entry.write, sentences)]
    elif request.answered and (card := confirmations.get(tx, conversation, request.answered)):
        opening = _after_decision(tx, card, found, request, sentences)
    else:
        opening = [*request.notices, request.text]
    shown = [it for it in requests if it.waits_for_requester or it.write.key in request.awaiting]
    paragraphs = [
        "\n".join(filter(None, opening)),
        *(typed_answers.request_written_out(it, sentences) for it in shown),
        *typed_answers.written_out(cards, listings, sentences, has_rival=has_rival),
    ]
    return TextReply(text="\n\n".join(filter(None, paragraphs)), confirmations=cards)


def _pause(tx: Tx, loaded: Loaded) -> timedelta:
    """People send "yes" twice. Only time tells the second from an answer to the next card."""
    latest = text_channel.latest_reading(tx, loaded.conversation.id)
    follows_an_answer = latest and latest.approve is not None
    return loaded.agent.reading_time if loaded.agent and follows_an_answer else timedelta()


def _after_decision(
    tx: Tx, card: Card, found: _OpenCards, request: WriteTextRequest, sentences: Sentences
) -> list[str]:
    """What became of the card, by the ledger, and then whatever of the turn did not come with the card."""
    call = calls.get(tx, found.conversation, card.seq, card.position)
    outcome, lines = "", request.text.splitlines()
    if call and call.answer and (first := call.answer.write):
        news = (it.write for it in late_outcomes.every(tx, found.conversation) if it.write.key == first.key)
        *earlier, write = first, *news
        outdated = {sentences.of_write(it.state, it.summary) for it in earlier if it.state != write.state}
        outcome, lines = endings.note(write, sentences), [it for it in lines if it not in outdated]
    elif card.state not in (CardState.PENDING, CardState.APPROVED):
        outcome = sentences.of_write("failed", card.plan.summary)
    told = (
        transcript.first_step(tx, found.conversation, call.proposal.message_id).state.notices if call else ()
    )
    text = "" if any(it.seq == card.seq for it in found.cards) else "\n".join(lines)
    return [
        sentences.no_longer_open if request.was_refused else "",
        *(it for it in request.notices if it not in told and it != outcome),
        "" if outcome in text.splitlines() else outcome,
        text,
    ]
