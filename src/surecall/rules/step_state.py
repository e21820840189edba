"""What is stored with each step of a transcript. Users' databases hold these: only add to them."""

from typing import Annotated, ClassVar

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer
from pydantic.dataclasses import dataclass

from surecall.api.citations import Citation
from surecall.api.messages import Flag, Message, Principal, Turn, Write
from surecall.api.mode import Mode
from surecall.base_models import JsonObject
from surecall.rules.budget import Spend
from surecall.rules.handoff import Handoff
from surecall.rules.progress import Progress
from surecall.rules.provenance import Watch
from surecall.rules.result import Result
from surecall.rules.schedule import PlannedCall
from surecall.rules.setbacks import Setback


# Dataclasses, because mypy checks the fields given to `replace` and not those given to `model_copy`.
@dataclass(frozen=True)
class Standing:
    """What lasts from turn to turn."""

    spent: Spend = Spend()
    last_round: Spend = Spend()
    handed_off: bool = False
    failed_turns: int = 0
    context_tokens: int = 0
    compacted_tokens: int = 0
    """The size of the context just after it was last compacted."""
    signatures_refused: int = 0
    """How often Gemini took the transcript only without its thought signatures."""
    handoff: Annotated[Handoff | None, Field(exclude_if=lambda handoff: handoff is None)] = None
    """While `handed_off`, unless an older release stored the step."""
    watch: Annotated[Watch | None, Field(exclude_if=lambda watch: watch is None)] = None
    """None before the first step is saved, and where an older release stored the step."""
    agent: Annotated[str | None, Field(exclude_if=lambda agent: agent is None)] = None
    """The active agent, once there has been a transfer."""
    is_run: Annotated[bool, Field(exclude_if=lambda is_run: not is_run)] = False
    """The conversation is one job, and no user is there to ask."""

    @property
    def is_exposed(self) -> bool:
        """Whether the model has been shown untrusted content."""
        return bool(self.watch and self.watch.exposures)

    found: Annotated[tuple[str, ...], Field(exclude_if=lambda found: not found)] = ()
    """The tools on demand that are declared, oldest first."""


@dataclass(frozen=True)
class StepState:
    COPIES: ClassVar[dict[str, str]] = {"turn.writes": "writes"}
    """See `store.copies`."""

    principal: Principal
    message_digest: str
    message: Message | None = None
    """In a turn's first step only."""
    asked_mode: Mode | None = None
    mode: Mode = Mode()
    progress: Progress = Progress()
    standing: Standing = Standing()
    on_fallback_model: bool = False
    stream: bool | None = None
    calls: tuple[PlannedCall, ...] = ()
    text: str | None = None
    writes: tuple[Write, ...] = ()
    setbacks: tuple[Setback, ...] | None = None
    """None in a step that an older release stored."""
    cards: tuple[str, ...] = ()
    """What this turn's cards showed."""
    flags: tuple[Flag, ...] = ()
    """The false claims that were corrected beside this turn's cards."""
    notices: tuple[str, ...] = ()
    noticed: tuple[str, ...] | None = None
    """The key of the write that each of `notices` tells of."""
    citations: list[Citation] | None = None
    turn: Turn | None = None
    result: Result | None = None
    """In a delegate's last step: its answer to the call that asked it."""
    signed: str | None = None
    """The digest of this step's reply with the prompt that its signatures are bound to."""

    held_prompt: JsonObject | None = None
    """In a step of preloaded reads: the message as the model is to get it, after their results."""

    @model_serializer(mode="wrap")
    def _without_nulls(self, serialize: SerializerFunctionWrapHandler) -> JsonObject:
        return {name: value for name, value in serialize(self).items() if value is not None}
