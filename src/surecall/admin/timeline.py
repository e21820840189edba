"""Conversations as people saw them, with the calls behind each answer."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import groupby
from typing import Annotated, Any, Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field

from surecall.admin.conversation_lists import CONVERSATIONS, ConversationRecord, record_of
from surecall.api.approvals import ApprovalRequest
from surecall.api.citations import Citation
from surecall.api.errors import WrongUser
from surecall.api.file_refs import FileRef
from surecall.api.messages import (
    Address,
    CardState,
    Confirmation,
    Decision,
    Flag,
    MessageKind,
    Principal,
    Status,
    Write,
)
from surecall.base_models import Json, JsonObject
from surecall.journal.entries import ApprovalChanged
from surecall.journal.fold import TurnFacts, fold
from surecall.quality import feedback
from surecall.quality.feedback import Labels
from surecall.redaction.scrub import scrub
from surecall.rules import endings
from surecall.rules.delegation import number_of
from surecall.rules.result import Effect
from surecall.rules.sentences import STANDARD
from surecall.rules.step_state import StepState
from surecall.store import approvals, delegations, event_stream, journal, keyset, late_outcomes, tables
from surecall.store.confirmations import IN_ORDER
from surecall.store.database import Tx
from surecall.store.ledger import peek
from surecall.store.lookup import unknown
from surecall.store.sealed import Answer, Proposal, StoredPlan, WriteResult
from surecall.store.tables import calls, cards, conversations, ledger, steps

_MAX_SEQ = 2**31 - 1
_NOT_SHOWN_TO_USERS = ("notice", "hand_off", "hand_back")
_NO_VERDICTS = dict.fromkeys(("schema", "authorization", "rules"), "not_reached")
_UNFINISHED = ("AWAITING_APPROVAL", "PENDING", "OUTCOME_UNKNOWN")
_c = conversations.c


class Said(BaseModel, frozen=True):
    kind: MessageKind | Literal["assistant"]
    at: datetime
    text: str
    author: str | None = None
    files: list[FileRef] = []
    agent: str | None = None
    """Which agent said it, once there has been a transfer."""
    output: Json = None
    """The answer of an agent that has an `output` type."""
    citations: list[Citation] = []


class Resolution(BaseModel, frozen=True):
    """An operator's word on a write whose outcome was unknown."""

    by: str | None
    reason: str | None
    receipt: Json


class ApprovalStep(BaseModel, frozen=True):
    """A change of a write's request for approval, as the audit's `approval` event has it."""

    at: datetime
    outcome: str
    by: str | None
    role: str | None
    reason: str | None
    edit: JsonObject | None
    plan_before: Json


class CallRecord(BaseModel, frozen=True):
    """`view` is what the model was told, and `raw` what the tool returned. No `outcome`: not answered yet."""

    kind: Literal["call"] = "call"
    at: datetime
    tool: str
    call_id: str
    effect: Effect
    arguments: Json
    outcome: str | None
    view: JsonObject | None
    raw: Json
    ledger_key: str | None
    files: list[FileRef] = []
    write: Write | None = None
    """What the ledger said when the call was answered."""
    write_state: str | None = None
    """The state that the ledger has for the call's write now."""
    agent: str | None = None
    """Whose tool it is, after a transfer or in a delegate."""
    delegated_to: str | None = None
    """The agent that answers this call. Its own calls and cards follow this entry."""
    parent_call_id: str | None = None
    """In a delegate: the call that asked it."""
    depth: int = 0
    """How many delegations lie between the conversation's agent and this call."""
    transferred_to: str | None = None
    """The agent to which this call has given the conversation."""
    preloaded: bool = False
    """Whether Surecall made the call, and not the model."""
    found: tuple[str, ...] | None = None
    """Of a search: the tools on demand that it had declared."""
    # The rest is for staff.
    resolution: Resolution | None = None
    approvals: list[ApprovalStep] = []
    reference: str | None = None
    """The provider's, where the write has been pending."""
    trace_id: str | None = None
    response_id: str | None = None
    version: str | None = None
    verdicts: dict[str, str] = {}
    """Of `schema`, `authorization` and `rules`: passed, refused, failed or not_reached."""
    seconds: float | None = None
    attempts: int | None = None


class ResponseRecord(BaseModel, frozen=True):
    """One round with the model. It shares its `at` with the entries that it led to."""

    at: datetime
    outcome: str
    trace_id: str | None
    response_id: str | None
    model: str | None
    stand_in: bool
    seconds: float
    tokens: int
    agent: str | None = None
    version: str | None = None
    """Of that agent's instructions."""
    parent_call_id: str | None = None
    """Of a delegate: the call that asked it."""
    thoughts: str = ""
    """The model's summary of its thinking, where the agent's `config` asks for one."""
    queries: list[str] = []
    """What Gemini's own tools searched for. `urls` has what they opened, and `code` what they ran."""
    urls: list[str] = []
    code: list[str] = []


class CardRecord(Confirmation, frozen=True):
    kind: Literal["card"] = "card"
    at: datetime
    call_id: str
    state: CardState
    decided_by: str | None


class Resolved(BaseModel, frozen=True):
    """Late news of a write that had not ended, or has come back. `told`: a later turn has passed it on."""

    kind: Literal["resolved"] = "resolved"
    at: datetime
    text: str
    write: Write
    told: bool


Entry = Annotated[Said | CallRecord | CardRecord | Resolved, Field(discriminator="kind")]


class TurnRecord(BaseModel, frozen=True):
    """One message and all that followed it, until the next."""

    message_id: str
    opened_by: MessageKind
    """The kind of its message, also where the reader may not see the message."""
    status: Status | Literal["unfinished"]
    reason: str | None
    detail: str | None
    entries: list[Entry]
    # The rest is for staff.
    responses: list[ResponseRecord] = []
    flags: list[Flag] = []
    labels: Labels = Labels()

    @property
    def calls(self) -> list[CallRecord]:
        return [entry for entry in self.entries if isinstance(entry, CallRecord)]


class Transcript(BaseModel, frozen=True):
    """The latest turns, oldest first. Pass `earlier` as `cursor` to get the turns before them."""

    conversation: ConversationRecord
    turns: list[TurnRecord]
    confirmations: list[Confirmation]
    """The cards that can still be decided, whichever page this is."""
    approvals: list[ApprovalRequest] = []
    """The user's requests whose write still awaits approval, whichever page this is."""
    earlier: str | None
    last_event_id: int = 0
    """Follow the conversation's events from here, to miss nothing that came after this reading."""


def read(tx: Tx, address: Address, reader: str | None, cursor: str | None, limit: int) -> Transcript:
    """With `reader`, a user, only what that user may see. Without, everything."""
    keyset.check_limit(limit)
    if cursor is not None and not (cursor.isdecimal() and len(cursor) < 10):
        raise keyset.bad_cursor()
    row = tx.execute(CONVERSATIONS.where(_c.workflow_id == address.workflow_id)).first()
    if row is None:
        raise unknown(address)
    if reader not in (None, row.user_id):
        raise WrongUser("This conversation belongs to another user.")
    last_event_id = event_stream.before_unstored(tx, row.id)  # First, since each query sees a later moment.
    before = int(cursor) if cursor else _MAX_SEQ
    own = steps.c.conversation == row.id
    openings = sa.select(steps.c.seq).where(own, steps.c.round == 0, steps.c.seq < before)
    starts = tx.execute(openings.order_by(steps.c.seq.desc()).limit(limit + 1)).scalars().all()
    first = starts[:limit][-1] if starts else before
    page = _Reader(tx, row.id, address.workflow_id, range(first, before), for_staff=reader is None)
    still_open = cards.select().where(
        cards.c.conversation == row.id,
        delegations.CARD_IS_CURRENT,
        cards.c.state == CardState.PENDING,
        cards.c.expires_at >= page.now,
    )
    owner = Principal(tenant=row.tenant, user=row.user_id)
    return Transcript(
        conversation=record_of(row),
        turns=page.turns(),
        confirmations=[_shown(tx, card) for card in tx.execute(still_open.order_by(*IN_ORDER)).all()],
        approvals=approvals.open_in(tx, row.id, owner, for_staff=reader is None),
        earlier=str(first) if len(starts) > limit else None,
        last_event_id=last_event_id,
    )


def _shown(tx: Tx, card: Any) -> Confirmation:
    return tx.open_as(StoredPlan, card.plan).on_card(card.id, card.tool, card.expires_at)


class _Reader:
    """Reads the steps in `span`, with one query for each table."""

    def __init__(self, tx: Tx, conversation: str, workflow_id: str, span: range, *, for_staff: bool) -> None:
        self.tx, self.conversation, self.span, self.for_staff = tx, conversation, span, for_staff
        self.workflow_id, self.now = workflow_id, tx.now()
        of_steps = sa.select(steps.c.seq, steps.c.message_id, steps.c.at, steps.c.state)
        self.spans = [span]
        self.steps = self._rows(steps, of_steps)
        self.delegated: dict[int | None, list[Any]] = {}
        """The steps of each delegation."""
        if below := delegations.steps_in_turns(tx, conversation, self._message_ids()):
            for row in self._rows(steps, of_steps, [below]):
                self.delegated.setdefault(number_of(row.seq), []).append(row)
            self.spans.append(below)
        # Under a business key, the result can be another conversation's.
        own_write = sa.and_(ledger.c.key == calls.c.ledger_key, ledger.c.conversation == conversation)
        with_results = calls.outerjoin(ledger, own_write)
        found = self._rows(calls, sa.select(calls, ledger.c.result, ledger.c.state).select_from(with_results))
        self.calls = {
            seq: sorted(rows, key=lambda row: row.position)
            for seq, rows in groupby(found, lambda row: row.seq)
        }
        self.cards = {(row.seq, row.position): row for row in self._rows(cards, cards.select())}
        facts = self._facts() if for_staff and self.steps else []
        self.responses = {it.step: it for turn in facts for it in turn.responses}
        self.call_facts = {step: found for turn in facts for step, found in turn.by_step.items()}

    def _rows(
        self, table: sa.Table, query: sa.Select[*tuple[Any, ...]], spans: Sequence[range] = ()
    ) -> Sequence[Any]:
        within = sa.or_(*(table.c.seq.between(it.start, it.stop - 1) for it in spans or self.spans))
        found = query.where(table.c.conversation == self.conversation, within).order_by(table.c.seq)
        rows: Sequence[Any] = self.tx.execute(found).all()
        return rows

    def _message_ids(self) -> list[str]:
        return [*dict.fromkeys(step.message_id for step in self.steps)]

    def _facts(self) -> list[TurnFacts]:
        """Verdicts, tries and a read's raw result are kept once, in the journal."""
        turns = journal.of_messages(self.tx, self.workflow_id, self._message_ids())
        return [fold(entries, keep_raw=True) for entries in turns]

    def turns(self) -> list[TurnRecord]:
        turns = [(rows[0].at, self._turn(rows)) for rows in _by_message(self.steps)]
        for news in self._news() if turns else ():
            next(turn for at, turn in reversed(turns) if at <= news.at).entries.append(news)
        return [turn for _, turn in turns]

    def _news(self) -> Iterator[Resolved]:
        next_page = sa.select(steps.c.at).where(
            steps.c.conversation == self.conversation, steps.c.seq == self.span.stop
        )
        until = self.tx.execute(next_page).scalar()
        for news in sorted(late_outcomes.every(self.tx, self.conversation), key=lambda news: news.at):
            if self.steps[0].at <= news.at and not (until and news.at >= until):
                principal = self.tx.open_as(StepState, self.steps[-1].state).principal
                text = endings.note(news.write, STANDARD.of(principal))
                yield Resolved(at=news.at, text=text, write=news.write, told=news.is_told)

    def _turn(self, rows: Sequence[Any]) -> TurnRecord:
        states = [self.tx.open_as(StepState, row.state) for row in rows]
        entries = [entry for row, state in zip(rows, states, strict=True) for entry in self._step(row, state)]
        below = [
            row for own in self.delegated.values() for row in own if row.message_id == rows[0].message_id
        ]
        turn = states[-1].turn
        waits = any(isinstance(it, CardRecord) and it.state is CardState.PENDING for it in entries)
        return TurnRecord(
            message_id=rows[0].message_id,
            opened_by=states[0].message.kind if states[0].message else "user",
            status=turn.status if turn else "awaiting_confirmation" if waits else "unfinished",
            reason=turn.reason if turn else None,
            detail=turn.detail if turn and self.for_staff else None,
            entries=entries,
            responses=[
                ResponseRecord(at=row.at, **vars(self.responses[row.seq]))
                for row in (sorted([*rows, *below], key=lambda row: row.at) if below else rows)
                if row.seq in self.responses
            ],
            flags=turn.flags if turn and self.for_staff else [],
            labels=feedback.of_turn(self.tx, self.workflow_id, rows[0].message_id)
            if self.for_staff
            else Labels(),
        )

    def _step(self, row: Any, state: StepState) -> Iterator[Entry]:
        message, called = state.message, self.calls.get(row.seq, [])
        if message and (self.for_staff or message.kind not in _NOT_SHOWN_TO_USERS):
            yield Said(
                kind=message.kind,
                at=row.at,
                text=message.text,
                author=message.author,
                files=list(message.files),
            )
        # What the model says beside its calls reaches the user only with a card.
        if state.text and any((row.seq, call.position) in self.cards for call in called):
            yield Said(kind="assistant", at=row.at, text=state.text, agent=state.standing.agent)
        yield from self._calls(row, state, None)
        turn = state.turn
        if turn and (turn.text or turn.output is not None) and not (message and message.kind == "reply"):
            yield Said(
                kind="assistant",
                at=row.at,
                text=turn.text,
                agent=turn.agent,
                output=turn.output,
                citations=turn.citations,
            )

    def _calls(self, row: Any, state: StepState, asker: CallRecord | None) -> Iterator[Entry]:
        """Of one step. What a delegate says is in the `view` of the call that asked it."""
        for call in self.calls.get(row.seq, []):
            record = self._call(call, row.at, preloaded=state.held_prompt is not None)
            to = state.calls[call.position].delegated if call.position < len(state.calls) else None
            if to or asker:
                place = {"parent_call_id": asker.call_id, "depth": asker.depth + 1} if asker else {}
                record = record.model_copy(update={"delegated_to": to and to.agent, **place})
            if card := self.cards.get((row.seq, call.position)):
                yield self._card(card, record)
            yield record
            for own in self.delegated.get(to.number, ()) if to else ():
                yield from self._calls(own, self.tx.open_as(StepState, own.state), record)

    def _call(self, row: Any, at: datetime, *, preloaded: bool) -> CallRecord:
        proposal = self.tx.open_as(Proposal, row.proposal)
        answer = self.tx.open_as(Answer, row.answer) if row.answer else None
        # A tool's reason for a handoff is a note for staff.
        is_shown = answer and (self.for_staff or not answer.result.hand_off)
        return CallRecord(
            at=at,
            tool=proposal.tool,
            call_id=proposal.call_id,
            effect=proposal.effect,
            arguments=scrub(proposal.arguments),
            outcome=row.outcome,
            view=answer.result.for_model() if answer and is_shown else None,
            ledger_key=row.ledger_key,
            files=list(answer.result.files) if answer else [],
            write=answer.write if answer else None,
            write_state=row.state,
            preloaded=preloaded,
            found=answer.result.found if answer else None,
            agent=proposal.agent,
            transferred_to=answer.result.transfer if answer else None,
            **self._for_staff(row, proposal),
        )

    def _for_staff(self, row: Any, proposal: Proposal) -> JsonObject:
        if row.seq not in self.call_facts:
            return {"raw": None}
        call, response = self.call_facts[row.seq][row.position], self.responses.get(row.seq)
        result = self.tx.open_as(WriteResult, row.result) if row.result else None
        return {
            # An operator's receipt is not what the tool returned.
            "raw": result.raw if result and not result.by_operator else call.raw,
            "resolution": Resolution(by=result.by, reason=result.reason, receipt=result.raw)
            if result and result.by_operator
            else None,
            **self._later(row),
            "trace_id": call.trace_id,
            "response_id": response and response.response_id,
            "version": proposal.version,
            "verdicts": _NO_VERDICTS | call.verdicts,
            "seconds": call.seconds,
            "attempts": call.attempts,
        }

    def _later(self, row: Any) -> JsonObject:
        """Of a write that outlived its turn."""
        entry = peek(self.tx, row.ledger_key) if row.outcome in _UNFINISHED and row.state else None
        if not (entry and (request := entry.request)):
            return {}
        c = tables.journal.c
        changes = tables.journal.select().where(
            c.workflow_id == self.workflow_id, c.ledger_key == entry.key, c.event == ApprovalChanged.KIND
        )
        rows = self.tx.execute(changes.order_by(c.id)).all() if request.waiting else []
        return {
            "approvals": [ApprovalStep.model_validate(dict(journal.entry_of(self.tx, it))) for it in rows],
            "reference": request.accepted and request.accepted.reference,
        }

    def _card(self, row: Any, call: CallRecord) -> CardRecord:
        has_lapsed = row.state == CardState.PENDING and row.expires_at < self.now
        return CardRecord(
            **dict(_shown(self.tx, row)),
            at=call.at,
            call_id=call.call_id,
            state=CardState.EXPIRED if has_lapsed else row.state,
            decided_by=self.tx.open_as(Decision, row.decision).principal.user if row.decision else None,
        )


def _by_message(rows: Sequence[Any]) -> list[list[Any]]:
    return [list(group) for _, group in groupby(rows, lambda row: row.message_id)]
