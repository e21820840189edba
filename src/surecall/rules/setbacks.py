"""The writes and cards of a turn that did not succeed. The user is told of each, whatever the model says."""

from collections.abc import Sequence
from typing import NamedTuple

from pydantic import Field
from pydantic_core import to_json

from surecall.api.messages import Write
from surecall.base_models import Json, JsonObject, Record
from surecall.redaction.scrub import scrub
from surecall.rules.result import Result

_VALUE_CHARACTERS = 60
_ARGUMENTS_SHOWN = 8
# These say nothing against the call itself, so a call with other arguments is no correction of it.
_MISHAPS = frozenset(
    {"BUSY", "NOT_RUN", "PREREQUISITE_FAILED", "TIMEOUT", "TOOL_CHANGED", "TOOL_FAILED", "TOO_MANY_CALLS"}
)


class Setback(Record):
    tool: str
    summary: str
    key: str | None = None
    """Of its row in the ledger, which has its state."""
    had_card: bool = False
    digest: str = ""
    resource: str | None = None
    arguments: dict[str, str] = Field(default_factory=dict)
    """Scrubbed and clipped, to tell it from other calls of its tool."""
    is_mistake: bool = False
    """Whether the model was asked to correct the call."""


class Attempt(NamedTuple):
    """A call to a write or an action, and how it ended."""

    tool: str
    title: str
    digest: str
    resource: str | None
    arguments: Json
    result: Result
    write: Write | None = None
    card: str | None = None
    """The summary that the user was shown."""


def of_writes(writes: Sequence[Write]) -> tuple[Setback, ...]:
    return tuple(
        Setback(tool=it.tool, summary=it.summary, key=it.key) for it in writes if it.state != "succeeded"
    )


def after_round(before: Sequence[Setback], attempts: Sequence[Attempt]) -> tuple[Setback, ...]:
    """A later attempt at the same thing speaks for an earlier one. Siblings never speak for each other."""
    standing = list(before)
    described = [(attempt, _describe(attempt)) for attempt in attempts]
    others = [later for _, later in described if not any(_is_repeat(later, it) for it in before)]
    for _, later in described:
        if later.had_card or later.key:
            standing = [it for it in standing if not _is_repeat(later, it)]
    for later in others:
        if corrected := next((it for it in standing if _corrects(later, it)), None):
            standing.remove(corrected)
    for attempt, new in described:
        if _went_wrong(attempt) and not any(_is_covered(new, attempt.result, it) for it in standing):
            standing.append(new)
    return tuple(standing)


def outcomes(writes: Sequence[Write], setbacks: Sequence[Setback], *, whole: bool) -> list[tuple[str, str]]:
    """The state and summary of each thing to tell the user. With `whole`, also of all that went well.

    A success is told anyway beside a setback that only the same tool's name describes.
    """
    by_key = {it.key: it for it in setbacks if it.key}
    troubled = {it.tool for it in setbacks if not it.had_card}
    mixed = troubled.intersection(it.tool for it in writes if it.state == "succeeded")

    def summary_of(setback: Setback) -> str:
        if setback.had_card or setback.tool not in mixed or not setback.arguments:
            return setback.summary
        given = ", ".join(f"{name}: {value}" for name, value in setback.arguments.items())
        return f"{setback.summary} ({given})"

    told = []
    for write in writes:
        if write.state == "succeeded":
            told += [(write.state, write.summary)] if whole or write.tool in mixed else []
        elif setback := by_key.get(write.key):
            told.append((write.state, summary_of(setback)))
        elif write.state in ("unknown", "pending", "awaiting_approval"):
            told.append((write.state, write.summary))
    return [*told, *dict.fromkeys(("failed", summary_of(it)) for it in setbacks if not it.key)]


def with_arguments(summary: str, shown: JsonObject) -> str:
    given = ", ".join(f"{name}: {_clipped(value)}" for name, value in shown.items())
    return f"{summary} ({given})" if given else summary


def _describe(attempt: Attempt) -> Setback:
    result, write = attempt.result, attempt.write
    given = scrub(attempt.arguments) if isinstance(attempt.arguments, dict) else {}
    was_invited = result.invalid or (result.retryable and result.code not in _MISHAPS)
    return Setback(
        tool=attempt.tool,
        summary=attempt.card or (write.summary if write else attempt.title),
        key=write and write.key,
        had_card=attempt.card is not None,
        digest=attempt.digest,
        resource=attempt.resource,
        arguments={
            _clipped(name).strip('"'): _clipped(value)
            for name, value in list(given.items())[:_ARGUMENTS_SHOWN]
        },
        is_mistake=bool(was_invited) and not (attempt.card or write),
    )


def _clipped(value: Json) -> str:
    text = "".join(it if it.isprintable() else " " for it in to_json(value).decode()[: _VALUE_CHARACTERS + 1])
    return text if len(text) <= _VALUE_CHARACTERS else f"{text[:_VALUE_CHARACTERS]}…"


def _went_wrong(attempt: Attempt) -> bool:
    result = attempt.result
    if attempt.write and attempt.write.state != "succeeded":
        return True
    if result.ok or result.code in ("ALREADY_DONE", "COMPENSATION_FAILED"):
        return False  # It was done, and stands.
    return attempt.card is not None or not result.hand_off


def _is_repeat(later: Setback, earlier: Setback) -> bool:
    same_arguments = bool(later.digest) and later.digest == earlier.digest
    same_card = later.had_card and (later.summary, later.resource) == (earlier.summary, earlier.resource)
    return later.tool == earlier.tool and (same_arguments or (same_card and earlier.had_card))


def _corrects(later: Setback, earlier: Setback) -> bool:
    if not earlier.is_mistake or later.tool != earlier.tool:
        return False
    if earlier.resource and later.resource:
        return later.resource == earlier.resource
    # Arguments that broke the schema name no resource, and a lone one has nothing to share.
    is_alone = not earlier.digest and len(earlier.arguments) < 2
    return is_alone or not set(earlier.arguments.values()).isdisjoint(later.arguments.values())


def _is_covered(new: Setback, result: Result, known: Setback) -> bool:
    """A twin, or a repeat that was refused outright."""
    if new.key or new.had_card:
        return new.key is not None and new.key == known.key
    return _is_repeat(new, known) or (result.code in ("CALL_BARRED", "DECLINED") and new.tool == known.tool)
