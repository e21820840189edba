"""Getting one usable reply from Gemini: bounded retries, then the fallback model."""

import random
import time
from contextlib import nullcontext
from dataclasses import dataclass, replace
from decimal import Decimal

from surecall.activities.inlining import inlined
from surecall.activities.runtime import CRASHES_ALLOWED, Runtime, try_again
from surecall.activities.speaking import speaking
from surecall.core import showing
from surecall.core.budget import Spend
from surecall.core.model import JsonObject, Record
from surecall.core.scope import SCOPE
from surecall.core.scrub import scrub_text
from surecall.gemini import ModelFailure, Reply, Request, Usage, pricing
from surecall.gemini.outcomes import failure
from surecall.store import audit, retries
from surecall.store.database import Tx
from surecall.store.speech import Speech
from surecall.telemetry import spans

_LONGEST_DELAY_SECONDS = 60
_OVERLOADS = ("rate_limited", "model_unavailable", "model_timeout")
_PERHAPS_A_FILE = (
    "answer_blocked",
    "bad_request",
    "context_overflow",
    "empty_reply",
    "model_timeout",
    "prompt_blocked",
    "request_too_large",
)
_PLACEHOLDER = {"thoughtSignature": "skip_thought_signature_validator"}  # Google's own value for "none".
_MISSING_CALL = ModelFailure(
    "missing_tool_call",
    "Gemini answered in text where mode ANY demands a call. If this repeats, try another model.",
    retryable=True,
    other_model_may_help=True,
    hint="Your last reply was text and was discarded. Call one of the functions you are allowed now.",
)


class Tries(Record):
    """What the failed attempts at one reply have left behind."""

    failures: int = 0
    on_fallback_model: bool = False
    hint: str | None = None
    without_signatures: bool = False
    fewer_files: int = 0
    """How many groups of suspect files are left out."""
    spent: Spend = Spend()


@dataclass(frozen=True)
class Asked:
    outcome: Reply | ModelFailure
    spent: Spend
    on_fallback_model: bool
    prompt: JsonObject | None = None
    """The last content as it was answered, where files had to be left out for that."""


@dataclass
class Question:
    conversation: str
    work: str
    request: Request
    event: audit.Event
    """The pattern for the audit of a failed attempt."""
    on_fallback_model: bool = False
    must_be_text: bool = False
    must_be_priced: bool = False
    seconds_left: float = float("inf")
    speech: Speech | None = None
    """Set where readers are to get the text as it comes."""


async def ask(runtime: Runtime, question: Question) -> Asked:
    """Raises for Temporal to retry, until there is a reply or no hope of one."""
    settings = runtime.settings
    count, note = await runtime.count_try(question.conversation, question.work)
    tries = Tries.model_validate(note) if note else Tries(on_fallback_model=question.on_fallback_model)
    if count > 2 * settings.model_attempts + CRASHES_ALLOWED + tries.fewer_files:
        return Asked(
            failure("client_error", "its worker died on every try"), tries.spent, tries.on_fallback_model
        )

    request = question.request
    if tries.on_fallback_model and settings.fallback_model:
        request = replace(request, model=settings.fallback_model)
    if tries.hint:
        request = replace(request, instructions=f"{request.instructions}\n\n{tries.hint}")
    if tries.without_signatures:
        request = replace(request, contents=list(map(_without_signatures, request.contents)))
    prompt = None
    for _ in range(tries.fewer_files):
        prompt = showing.with_fewer_files(request.contents) or request.contents[-1]
        request = replace(request, contents=[*request.contents[:-1], prompt])
    if scope := SCOPE.get():
        scope.contents = request.contents
    async with inlined(runtime, question.conversation, request) as whole:
        started = time.monotonic()
        with spans.model_call(request.model, settings.max_output_tokens) as span:
            outcome = await _generate(runtime, whole, question)
            spans.note_reply(span, outcome)
    del whole  # An exception's traceback would keep the files' bytes.
    version = outcome.model_version or request.model
    is_billed = isinstance(outcome, Reply) or outcome.usage.total
    dollars = pricing.cost(version, outcome.usage) if is_billed else Decimal(0)
    spent = tries.spent + _spend(outcome.usage, dollars, time.monotonic() - started)
    if dollars is None and question.must_be_priced:
        detail = f"A dollar budget needs a price for {version}. Upgrade genai-prices, or budget in tokens."
        outcome = ModelFailure("unpriced_model", detail)
    if isinstance(outcome, Reply):
        return Asked(outcome, spent, tries.on_fallback_model, prompt)

    delay = outcome.retry_after or _backoff(outcome.code, tries.failures)
    has_time = delay <= min(_LONGEST_DELAY_SECONDS, question.seconds_left - spent.seconds)
    if outcome.retryable and has_time and tries.failures + 1 < settings.model_attempts:
        update = {"failures": tries.failures + 1, "hint": outcome.hint, "spent": spent + Spend(seconds=delay)}
        tries = tries.model_copy(update=update)
    elif outcome.code == "damaged_history" and request.contents != list(
        map(_without_signatures, request.contents)
    ):
        # Vertex and the Developer API refuse each other's signatures, and would in every later request.
        tries, delay = tries.model_copy(update={"without_signatures": True, "spent": spent}), 0
    elif outcome.other_model_may_help and settings.fallback_model and not tries.on_fallback_model:
        tries, delay = Tries(on_fallback_model=True, spent=spent), 0
    elif _may_be_a_file(outcome) and showing.with_fewer_files(request.contents):
        # Gemini does not say which file it refuses, and would refuse that file in every later request.
        tries, delay = tries.model_copy(update={"fewer_files": tries.fewer_files + 1, "spent": spent}), 0
    else:
        return Asked(outcome, spent, tries.on_fallback_model)
    detail_of_failure = {"model": request.model, "cause": scrub_text(outcome.detail)}
    event = replace(question.event, name="attempt_failed", outcome=outcome.code, detail=detail_of_failure)
    await runtime.database.write(_note_failure, question, tries, event)
    raise try_again(outcome.code, delay)


async def _generate(runtime: Runtime, request: Request, question: Question) -> Reply | ModelFailure:
    try:
        async with (
            speaking(runtime.database, question.speech) if question.speech else nullcontext() as on_text
        ):
            reply = await runtime.gemini.generate(request, on_text)
    except ModelFailure as failed:
        return failed
    if question.must_be_text and reply.calls:
        disobeyed = failure("unexpected_tool_call")
    elif request.mode.name == "ANY" and not reply.calls:
        disobeyed = _MISSING_CALL
    else:
        return replace(reply, content=_signed(reply.content))
    return replace(disobeyed, usage=reply.usage, model_version=reply.model_version)


def _may_be_a_file(failed: ModelFailure) -> bool:
    """An internal error can come from the content. An overload cannot, and must cost nobody their files."""
    return failed.code in _PERHAPS_A_FILE or "(HTTP 500:" in failed.detail


def _signed(content: JsonObject) -> JsonObject:
    """Older models may sign no call, and a newer one that takes over the turn would refuse that."""
    parts = list(content["parts"])
    first = next((at for at, part in enumerate(parts) if "functionCall" in part), None)
    if first is not None and not parts[first].get("thoughtSignature"):
        parts[first] = parts[first] | _PLACEHOLDER
    return content | {"parts": parts}


def _without_signatures(content: JsonObject) -> JsonObject:
    parts = [part | _PLACEHOLDER if "thoughtSignature" in part else part for part in content["parts"]]
    return content | {"parts": parts}


def _spend(usage: Usage, dollars: Decimal | None, seconds: float) -> Spend:
    return Spend(tokens=usage.total, dollars=dollars or Decimal(0), seconds=round(seconds, 4))


def _backoff(code: str, failures: int) -> float:
    # A bad reply is no sign of overload, and another can be asked for at once.
    return min(0.5 * 2.0**failures, 30) * random.uniform(0.8, 1.2) if code in _OVERLOADS else 0.05


def _note_failure(tx: Tx, question: Question, tries: Tries, event: audit.Event) -> None:
    retries.leave_note(tx, question.conversation, question.work, tries)
    audit.append(tx, event)
