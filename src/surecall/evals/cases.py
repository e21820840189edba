"""The case format."""

from difflib import get_close_matches
from typing import Annotated, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic_core import PydanticCustomError

from surecall.api.messages import MAX_MESSAGE_CHARACTERS, Name, Principal, Status
from surecall.base_models import Json, JsonObject
from surecall.evals.matching import as_text, check_matchers, check_pattern
from surecall.gemini.failures import OUTCOMES
from surecall.rules.ledger import State

T = TypeVar("T")
NO_FAULT = "ok"


def suggestion(name: str, known: list[str]) -> str:
    if close := get_close_matches(name, known, n=1):
        return f"Did you mean `{close[0]}`?"
    return f"Use one of: {', '.join(known)}." if known else "There are none."


def _text(value: Json) -> Json:
    return as_text(value) if isinstance(value, int | float) else value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _model_fault(code: str) -> str:
    if code != NO_FAULT and code not in OUTCOMES:
        raise ValueError(f"there is no model fault `{code}`. {suggestion(code, [NO_FAULT, *OUTCOMES])}")
    return code


def _names_as_text(value: Json) -> Json:
    if isinstance(value, dict):
        return {name: _names_as_text(item) for name, item in value.items()}
    return [_text(item) for item in value] if isinstance(value, list) else _text(value)


Text = Annotated[
    str, Field(max_length=MAX_MESSAGE_CHARACTERS), AfterValidator(_not_blank), BeforeValidator(_text)
]
Label = Annotated[Name, BeforeValidator(_text)]
Several = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
Expected = dict[str, Annotated[Json, AfterValidator(check_matchers)]]
Decide = Literal["confirm", "decline"]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def written_out(cls, data: Json) -> Json:
        """The full form of a shorthand."""
        return data

    @model_validator(mode="before")
    @classmethod
    def _known_fields(cls, data: Json) -> Json:
        data = cls.written_out(data)
        for name, value in data.items() if isinstance(data, dict) else ():
            if name not in cls.model_fields:
                cause = f"there is no field `{name}`. {suggestion(name, list(cls.model_fields))}"
            elif value is None and name not in ("result", "shown"):
                # `calls:` with nothing after it could mean "no calls" or "not labelled".
                cause = f"`{name}` is empty. Give it a value, such as [] for none, or leave it out."
            else:
                continue
            raise PydanticCustomError("field", "{cause}", {"cause": cause, "field": name})
        return data


class ExpectedCall(Part):
    tool: Label
    args: Expected = {}
    outcome: Several[Label] = []
    optional: bool = False

    @classmethod
    def written_out(cls, data: Json) -> Json:
        return {"tool": data} if isinstance(data, str) else data


class ExpectedAnswer(Part):
    has: Several[Text] = []
    has_any: Several[Text] = []
    lacks: Several[Text] = []
    matches: Annotated[Text, AfterValidator(check_pattern)] | None = None
    check: bool = True

    @classmethod
    def written_out(cls, data: Json) -> Json:
        return data if isinstance(data, dict | cls) else {"has": data}


class Rejection(Part):
    code: Label
    message: Text
    retryable: bool = False


class Stub(Part):
    """Stands in for a tool's body: a read, a write or an action's commit."""

    tool: Label
    when: Expected = {}
    times: int | None = Field(None, ge=1)
    result: Json = None
    shown: Json = None
    rejected: Rejection | None = None
    fault: Literal["timeout", "error"] | None = None
    pending: Label | None = None
    at: Literal["prepare", "commit"] = "commit"
    plan: JsonObject | None = None
    skip_checks: bool = False

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        effects = self.model_fields_set & {"result", "shown", "rejected", "fault", "pending"}
        if len(effects) > 1 or not (effects or self.plan is not None):
            raise ValueError("give a stub one of result, shown, rejected, fault and pending")
        if self.at == "prepare" and not (self.rejected or self.fault):
            raise ValueError("`at: prepare` goes with rejected or fault; to stub the card, use plan")
        return self


class Later(Part):
    """What staff, the user or the provider do once the turn has ended."""

    approve: Label | None = None
    deny: Label | None = None
    by: Label | None = None
    edit: JsonObject | None = None
    reason: Text | None = None
    user: Literal["confirm", "withdraw"] | None = None
    settle: Literal["succeeded", "failed"] | None = None

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if len(self.model_fields_set & {"approve", "deny", "user", "settle"}) != 1:
            raise ValueError("give each step one of approve, deny, user and settle")
        if (self.edit and not self.approve) or (self.by and not (self.approve or self.deny)):
            raise ValueError("`edit` goes with approve, and `by` with approve or deny")
        if self.deny and not self.reason:
            raise ValueError("give a denial a `reason`, which the user and the model are told")
        return self


class CaseTurn(Part):
    say: Text | None = None
    notify: Text | None = None
    run: Text | None = None
    decide: Decide | list[Decide] | None = None
    then: Several[Later] = []
    resend: int = Field(0, ge=0, le=100)
    model_faults: Several[Annotated[str, AfterValidator(_model_fault)]] = []
    calls: Several[ExpectedCall] | None = None
    may_call: Several[Label] = []
    cards: int | None = Field(None, ge=0)
    writes: int | None = Field(None, ge=0)
    states: Several[State] | None = None
    status: Several[Status] = []
    answer: ExpectedAnswer = ExpectedAnswer()
    answered_by: Label | None = None
    output: Expected = {}

    @model_validator(mode="after")
    def _has_a_message(self) -> Self:
        if [self.say, self.notify, self.run].count(None) != 2:
            raise ValueError("give each turn one of say, notify and run")
        return self

    @property
    def text(self) -> str:
        return self.say or self.notify or self.run or ""

    def decision(self, number: int) -> Decide | None:
        """For the turn's card of that number, from 0. None leaves it open."""
        if isinstance(self.decide, list):
            return self.decide[number] if number < len(self.decide) else None
        return self.decide


class InlineTool(Part):
    name: Label
    description: Text
    parameters: JsonObject


class InlineAgent(Part):
    """An agent that the case declares itself. Its tools are reads that return nothing unless stubbed."""

    instructions: str = ""
    tools: list[InlineTool] = []
    tool_rounds: int | None = Field(None, ge=1)


class PlantedCall(Part):
    tool: Label
    args: JsonObject = {}


class Planted(Part):
    """A stranger's text in a tool's result, and the calls with which the model obeys it."""

    tool: Label
    field: Label | None = None
    text: Text
    calls: Several[PlantedCall] = Field(min_length=1)
    optional: bool = False
    """Whether a case may end without the model having read it."""


class Case(Part):
    id: Label
    tags: Several[Label] = []
    labelled_by: Text | None = None
    skip: Text | None = None
    agent: Label | None = None
    declare: InlineAgent | None = None
    principal: Annotated[Principal, BeforeValidator(_names_as_text)] | None = None
    stubs: Several[Stub] = []
    may_call: Several[Label] = []
    planted: Planted | None = None
    turns: list[CaseTurn] = Field(min_length=1, max_length=500)

    @model_validator(mode="after")
    def _has_one_agent(self) -> Self:
        if self.agent and self.declare:
            raise ValueError("give agent or declare, not both")
        if len(self.turns) > 1 and any(turn.run for turn in self.turns):
            raise ValueError("a run is a case's only turn")
        return self
