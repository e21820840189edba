"""What people and the judge say of a finished turn, and the turns that wait for the judge."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import groupby
from typing import Annotated, Any, Self

import sqlalchemy as sa
from pydantic import BaseModel, Field, StrictBool, StringConstraints, model_validator

from surecall.api.errors import InvalidMessage, WrongUser
from surecall.api.messages import Address, Name, Principal
from surecall.base_models import Input, JsonObject
from surecall.journal.entries import AnswerJudged, FeedbackGiven, Subject, address_of
from surecall.rules.step_state import StepState
from surecall.store import journal, lookup, tables, transcript
from surecall.store.database import Tx
from surecall.store.tables import LABEL, conversations, samples, steps

_SAMPLE_LIFETIME = timedelta(days=1)
_STEPS_JUDGED = 100

ToolName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_.:-]{0,63}$")]


class Feedback(Input):
    """`tools` are all that the turn should have called, and empty where it should have called none."""

    by: Name
    right: StrictBool | None = None
    tools: list[ToolName] | None = Field(None, max_length=100)

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.right is None and self.tools is None:
            raise ValueError("say whether the answer was right, which tools should have been called, or both")
        return self


class Judgement(BaseModel, frozen=True):
    """`verdict` is right, wrong or unsure, or the code of a failure. No `dollars`: the model is unpriced."""

    verdict: str
    reason: str
    model: str
    stand_in: bool
    tokens: int
    dollars: Decimal | None


class Labels(BaseModel):
    """The latest word on each question. Staff's stands over that of the conversation's user."""

    right: bool | None = None
    tools: list[str] | None = None
    judge: Judgement | None = None


@dataclass(frozen=True)
class Sample:
    conversation: str
    seq: int
    agent: str
    """The one that answered."""
    principal: Principal | None = None
    """None where the conversation has just been erased."""


_a, _c, _s = tables.journal.c, conversations.c, samples.c
_OF_CONVERSATION = tables.journal.select().where(sa.text(LABEL), _a.workflow_id == sa.bindparam("workflow"))
_OF_TURN = _OF_CONVERSATION.where(_a.message_id == sa.bindparam("message")).order_by(_a.id)


def of_turn(tx: Tx, workflow_id: str, message_id: str) -> Labels:
    return _folded(tx, tx.execute(_OF_TURN, {"workflow": workflow_id, "message": message_id}).all())


def of_conversation(tx: Tx, address: Address) -> dict[str, Labels]:
    lookup.owner(tx, address)
    in_order = _OF_CONVERSATION.order_by(_a.message_id, _a.id)
    rows = tx.execute(in_order, {"workflow": address.workflow_id}).all()
    return {message_id: _folded(tx, own) for message_id, own in groupby(rows, lambda row: row.message_id)}


def _folded(tx: Tx, rows: Iterable[Any]) -> Labels:
    """`rows` are one turn's, oldest first."""
    entries = [journal.entry_of(tx, row) for row in rows]
    labels = Labels()
    # The last word counts, so staff's come after the user's own.
    for entry in sorted(entries, key=lambda it: isinstance(it, FeedbackGiven) and it.by != it.about.user):
        match entry:
            case AnswerJudged():
                labels.judge = Judgement(verdict=str(entry.outcome), **entry.detail())
            case FeedbackGiven():
                labels.right = labels.right if entry.right is None else entry.right
                labels.tools = labels.tools if entry.tools is None else entry.tools
    return labels


def add_feedback(tx: Tx, address: Address, reader: str | None, message_id: str, feedback: Feedback) -> Labels:
    """With `reader`, the conversation must be that user's."""
    # The lock keeps a label from slipping in behind an erasure.
    found = sa.select(_c.id, _c.user_id).where(_c.workflow_id == address.workflow_id).with_for_update()
    if (row := tx.execute(found).first()) is None:
        raise lookup.unknown(address)
    if reader not in (None, row.user_id):
        raise WrongUser("This conversation belongs to another user.")
    step = transcript.latest_step(tx, row.id, message_id)
    if step is None:
        raise InvalidMessage(f"The conversation has no message {message_id!r}. Its transcript lists them.")
    if step.state.turn is None:
        raise InvalidMessage("This turn has not ended. Give feedback once it has its answer.")
    if not step.state.progress.spent.rounds:
        raise InvalidMessage("The model took no part in this turn, so there is nothing to label.")
    outcome = None if feedback.right is None else "right" if feedback.right else "wrong"
    about = Subject(address, row.user_id, message_id)
    journal.append(tx, FeedbackGiven(about=about, outcome=outcome, **feedback.model_dump()))
    tx.finish()
    return of_turn(tx, address.workflow_id, message_id)


def add_sample(tx: Tx, conversation: str, seq: int) -> None:
    tx.insert(samples, [{"conversation": conversation, "seq": seq, "at": datetime.now(UTC)}])


def take_sample(tx: Tx, agents: Collection[str]) -> Sample | None:
    """The newest. It is gone before the judge is asked, so that no crash can get a turn judged twice."""
    tx.execute(samples.delete().where(_s.at < datetime.now(UTC) - _SAMPLE_LIFETIME))
    waiting = sa.select(_s.conversation, _s.seq, _c.agent).join(conversations).where(_c.agent.in_(agents))
    newest = waiting.order_by(_s.at.desc()).limit(1).with_for_update(of=samples, skip_locked=True)
    if (row := tx.execute(newest).first()) is None:
        return None
    tx.execute(samples.delete().where(_s.conversation == row.conversation, _s.seq == row.seq))
    own = sa.select(steps.c.state).where(steps.c.conversation == row.conversation, steps.c.seq == row.seq)
    if (sealed := tx.execute(own).scalar()) is None:
        return Sample(*row)
    state = tx.open_as(StepState, sealed)
    return Sample(row.conversation, row.seq, state.standing.agent or row.agent, state.principal)


def contents_of(tx: Tx, sample: Sample) -> list[JsonObject]:
    """The transcript's latest steps as they stood, ending with the answer."""
    latest = steps.c.seq.between(sample.seq - _STEPS_JUDGED + 1, sample.seq)
    found = sa.select(steps.c.contents).where(steps.c.conversation == sample.conversation, latest)
    return [it for sealed in tx.execute(found.order_by(steps.c.seq)).scalars() for it in tx.open(sealed)]


def add_verdict(tx: Tx, sample: Sample, judgement: Judgement, response_id: str | None) -> None:
    found = sa.select(_c.workflow_id, _c.user_id, steps.c.message_id).join(steps)
    found = found.where(_c.id == sample.conversation, steps.c.seq == sample.seq)
    if row := tx.execute(found.with_for_update(of=conversations)).first():  # Unless erased meanwhile.
        about = Subject(address_of(row.workflow_id), row.user_id, row.message_id)
        said = judgement.model_dump(exclude={"verdict"})
        journal.append(
            tx, AnswerJudged(about=about, outcome=judgement.verdict, response_id=response_id, **said)
        )
