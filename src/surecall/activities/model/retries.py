"""Getting one usable reply from Gemini: bounded retries, then the fallback model."""

import random
import time
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from decimal import Decimal

import pydantic

from surecall.activities.model.attachments import inlined
from surecall.activities.model.streaming import streaming
from surecall.activities.runtime import CRASHES_ALLOWED, Runtime, logged, try_again
from surecall.base_models import Json, JsonObject
from surecall.gemini import ModelFailure, Reply, Request, Usage, pricing
from surecall.gemini.failures import failure
from surecall.journal.entries import AttemptFailed, Subject
from surecall.redaction.scrub import scrub_text
from surecall.request_scope import SCOPE
from surecall.rules import visible_files, wire
from surecall.rules.budget import Spend
from surecall.rules.signatures import Fitted, Signatures, with_placeholder
from surecall.settings import Settings
from surecall.store import journal, try_counts
from surecall.store.database import Tx
from surecall.store.provisional_text import TextAttempt
from surecall.telemetry import spans
from surecall.tools.output import Misfit, OutputType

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
_NEVER_SIGNATURES = ("bad_api_key", "context_overflow", "request_too_large")
_EXTRA_TRIES = 2  # One without signatures, and one to put a false claim right.
_MISSING_CALL = ModelFailure(
    "missing_tool_call",
    "Gemini answered in text where mode ANY demands a call. If this repeats, try another model.",
    retryable=True,
    other_model_may_help=True,
    hint="For this reply, use one of the functions that are on offer now, and write no text.",
)


@pydantic.dataclasses.dataclass(frozen=True)
class Tries:
    """What the failed attempts at one reply have left behind."""

    failures: int = 0
    on_fallback_model: bool = False
    hint: str | None = None
    without_signatures: bool = False
    fewer_files: int = 0
    """How many groups of suspect files are left out."""
    disputed: Reply | None = None
    """A reply with a false claim, which the model has one chance to put right."""
    disputed_output: Json = None
    spent: Spend = Spend()


@dataclass(frozen=True)
class ModelResult:
    outcome: Reply | ModelFailure
    spent: Spend
    on_fallback_model: bool
    is_unpriced: bool
    """`spent` leaves out dollars that were spent."""
    prompt: JsonObject | None = None
    """The last content as it was answered, where files had to be left out for that."""
    without_signatures: bool = False
    signed: str | None = None
    """What to remember of the reply's signatures."""
    output: Json = None


@dataclass(frozen=True)
class ModelCall:
    conversation: str
    work: str
    request: Request
    about: Subject
    """For the journal entry of a failed attempt."""
    on_fallback_model: bool = False
    must_be_text: bool = False
    must_be_priced: bool = False
    seconds_left: float = float("inf")
    streamed: TextAttempt | None = None
    """Set where readers are to get the text as it comes."""
    signatures: Signatures = field(default_factory=Signatures)
    signatures_refused: int = 0
    dispute: Callable[[Reply], Awaitable[str | None]] | None = None
    """Gives the facts to ask again with, for a reply that makes a false claim."""
    output: OutputType | None = None


async def call_model(runtime: Runtime, call: ModelCall) -> ModelResult:
    """One try. Raises for Temporal to retry, until there is a reply or no hope of one."""
    settings = runtime.settings
    count, note = await runtime.count_try(call.conversation, call.work)
    tries = Tries(**note) if note else Tries(on_fallback_model=call.on_fallback_model)
    if count > 2 * settings.model_attempts + CRASHES_ALLOWED + _EXTRA_TRIES + tries.fewer_files:
        return _result(settings, call, tries, failure("client_error", "its worker died on every try"))

    request = _adapted(settings, call.request, tries)
    fitted = _fitted(runtime, call, request, tries)
    sent = replace(request, contents=fitted.contents, encoded=fitted.encoded)
    outcome, seconds = await _attempt(runtime, call, sent)
    version = outcome.model_version or request.model
    is_billed = isinstance(outcome, Reply) or outcome.usage.total
    dollars = pricing.cost(version, outcome.usage) if is_billed else Decimal(0)
    tries = replace(tries, spent=tries.spent + _spend(outcome.usage, dollars, seconds))
    if dollars is None and call.must_be_priced:
        detail = f"A dollar budget needs a price for {version}. Upgrade genai-prices, or budget in tokens."
        outcome = ModelFailure("unpriced_model", detail)
    outcome, output = _typed(call.output, outcome)
    result = _result(settings, call, tries, outcome, request.contents[-1] if tries.fewer_files else None)

    if isinstance(outcome, Reply):
        facts = await call.dispute(outcome) if call.dispute and not tries.disputed else None
        if facts is None:
            return replace(result, signed=fitted.digest_with(outcome.content), output=output)
        tries, delay = replace(tries, hint=facts, disputed=outcome, disputed_output=output), 0.0
        code, cause = "false_claim", outcome.text
    elif tries.disputed:
        return replace(result, outcome=tries.disputed, output=tries.disputed_output)
    elif following := _next_try(settings, call, tries, outcome, request, fitted):
        (tries, delay), code, cause = following, outcome.code, outcome.detail
    else:
        return result
    failed = AttemptFailed(about=call.about, outcome=code, model=request.model, cause=scrub_text(cause))
    await runtime.database.write(_note_failure, call, tries, failed)
    raise try_again(code, delay)


def _typed(wanted: OutputType | None, reply: Reply | ModelFailure) -> tuple[Reply | ModelFailure, Json]:
    """An answer that does not fit is a failed try, and the next one is told what was wrong."""
    if wanted is None or isinstance(reply, ModelFailure) or reply.calls:
        return reply, None
    try:
        return reply, wanted.read(reply.text)
    except Misfit as misfit:
        hint = f"A first draft of this answer did not fit the response schema: {misfit}. Answer afresh."
        failed = replace(failure("invalid_output", str(misfit)), hint=hint)
    except Exception as error:
        logged(error)
        detail = (
            f"A validator of the agent's `output` raised {type(error).__name__}. Raise ValueError to refuse."
        )
        failed = ModelFailure("hook_failed", detail)
    return replace(failed, usage=reply.usage, model_version=reply.model_version), None


def _adapted(settings: Settings, request: Request, tries: Tries) -> Request:
    if tries.on_fallback_model and settings.fallback_model:
        request = replace(request, model=settings.fallback_model, own_thinking=True)
    for _ in range(tries.fewer_files):
        prompt = visible_files.with_fewer_files(request.contents) or request.contents[-1]
        request = replace(request, contents=[*request.contents[:-1], prompt])
    return request


def _result(
    settings: Settings,
    call: ModelCall,
    tries: Tries,
    outcome: Reply | ModelFailure,
    prompt: JsonObject | None = None,
) -> ModelResult:
    # After a fallback, the dollars may be only one model's.
    models = (call.request.model, settings.fallback_model) if tries.on_fallback_model else ()
    is_priced = tries.spent.dollars > 0 and all(pricing.is_priced(model) for model in models if model)
    is_unpriced = tries.spent.tokens > 0 and not is_priced
    return ModelResult(
        outcome, tries.spent, tries.on_fallback_model, is_unpriced, prompt, tries.without_signatures
    )


def _fitted(runtime: Runtime, call: ModelCall, request: Request, tries: Tries) -> Fitted:
    contents = visible_files.visible(request.contents)
    if tries.hint:
        contents = [*contents[:-1], wire.with_note(contents[-1], tries.hint)]
    # Vertex and the Developer API refuse each other's signatures. A refusal voids all that came before it.
    refusals = call.signatures_refused + tries.without_signatures
    setting: list[Json] = [request.instructions, request.declarations, runtime.gemini.is_vertex, refusals]
    setting += request.options.built_in
    return call.signatures.fit(setting, contents)


def _next_try(
    settings: Settings,
    call: ModelCall,
    tries: Tries,
    failed: ModelFailure,
    request: Request,
    fitted: Fitted,
) -> tuple[Tries, float] | None:
    """What to change, and how long to wait first."""
    delay = failed.retry_after or _backoff(failed.code, tries.failures)
    has_time = delay <= min(_LONGEST_DELAY_SECONDS, call.seconds_left - tries.spent.seconds)
    if failed.retryable and has_time and tries.failures + 1 < settings.model_attempts:
        spent = tries.spent + Spend(seconds=delay)
        return replace(tries, failures=tries.failures + 1, hint=failed.hint, spent=spent), delay
    if fitted.is_signed and _may_be_a_signature(failed):
        return replace(tries, without_signatures=True), 0
    if failed.other_model_may_help and settings.fallback_model and not tries.on_fallback_model:
        return Tries(
            on_fallback_model=True, without_signatures=tries.without_signatures, spent=tries.spent
        ), 0
    if _may_be_a_file(failed) and visible_files.with_fewer_files(request.contents):
        # Gemini does not say which file it refuses, and would refuse that file in every later request.
        return replace(tries, fewer_files=tries.fewer_files + 1), 0
    return None


async def _attempt(runtime: Runtime, call: ModelCall, request: Request) -> tuple[Reply | ModelFailure, float]:
    if scope := SCOPE.get():
        scope.contents = request.contents
    async with inlined(runtime, call.conversation, request) as whole:
        started = time.monotonic()
        with spans.model_call(request.model, runtime.settings.max_output_tokens) as span:
            outcome = await _generate(runtime, whole, call)
            spans.note_reply(span, outcome)
    del whole  # An exception's traceback would keep the files' bytes.
    return outcome, time.monotonic() - started


async def _generate(runtime: Runtime, request: Request, call: ModelCall) -> Reply | ModelFailure:
    try:
        async with streaming(runtime.database, call.streamed) if call.streamed else nullcontext() as on_text:
            reply = await runtime.gemini.generate(request, on_text)
    except ModelFailure as failed:
        return failed
    if call.must_be_text and reply.calls:
        disobeyed = failure("unexpected_tool_call")
    elif request.mode.name == "ANY" and not reply.calls:
        disobeyed = _MISSING_CALL
    else:
        return replace(reply, content=with_placeholder(reply.content))
    return replace(disobeyed, usage=reply.usage, model_version=reply.model_version)


def _may_be_a_signature(failed: ModelFailure) -> bool:
    """Gemini often gives no reason for a 400, so it takes a known other cause to rule signatures out."""
    has_other_cause = failed.code in _NEVER_SIGNATURES or failed.blames_file
    return failed.code == "damaged_history" or (failed.status == 400 and not has_other_cause)


def _may_be_a_file(failed: ModelFailure) -> bool:
    """An internal error can come from the content. An overload cannot, and must cost nobody their files."""
    return failed.code in _PERHAPS_A_FILE or failed.status == 500


def _spend(usage: Usage, dollars: Decimal | None, seconds: float) -> Spend:
    return Spend(tokens=usage.total, dollars=dollars or Decimal(0), seconds=round(seconds, 4))


def _backoff(code: str, failures: int) -> float:
    # A bad reply is no sign of overload, and another can be asked for at once.
    return min(0.5 * 2.0**failures, 30) * random.uniform(0.8, 1.2) if code in _OVERLOADS else 0.05


def _note_failure(tx: Tx, call: ModelCall, tries: Tries, failed: AttemptFailed) -> None:
    try_counts.leave_note(tx, call.conversation, call.work, tries)
    journal.append(tx, failed)
