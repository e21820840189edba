"""Spans, after OpenTelemetry's GenAI conventions. They hold IDs, codes and counts, and never content.

Only clients and activities make spans, so a workflow's replay makes none.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from opentelemetry import context, trace
from opentelemetry.trace import INVALID_SPAN, Link, Span, SpanContext, SpanKind, StatusCode, TraceFlags
from temporalio.exceptions import ApplicationError

from surecall.api.errors import SurecallError
from surecall.api.messages import Address
from surecall.journal.entries import CallAnswered, JournalEntry
from surecall.redaction.scrub import scrub_text
from surecall.request_scope import SCOPE, Parent, Scope
from surecall.workflows.payloads import CallOutcome

if TYPE_CHECKING:
    from surecall.gemini import ModelFailure, Reply

Attributes = dict[str, Any]

# The conventions' name for Google's models where the backend may be either Vertex or the Developer API.
_PROVIDER = {"gen_ai.provider.name": "gcp.gen_ai"}
_NO_SPAN = nullcontext(INVALID_SPAN)
# A user who declines, or lets a card expire, is no fault. Nor is a write that waits, or is on trial.
_NOT_ERRORS = (
    *("OK", "AWAITING_CONFIRMATION", "DECLINED", "EXPIRED", "SUPERSEDED", "COMPENSATED"),
    *("AWAITING_APPROVAL", "PENDING", "SIMULATED"),
)


def is_on() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


def current_traceparent() -> str | None:
    now = trace.get_current_span().get_span_context()
    return f"00-{now.trace_id:032x}-{now.span_id:016x}-{now.trace_flags:02x}" if now.is_valid else None


def message(address: Address, message_id: str) -> AbstractContextManager[Span]:
    """In the backend, around a message. All the work of its turn descends from this span."""
    if not is_on():
        return _NO_SPAN
    attributes = {"gen_ai.operation.name": "invoke_agent"} | _PROVIDER
    attributes |= _ids(Scope(address.workflow_id, message_id))
    return _span(f"invoke_agent {address.agent}", attributes, kind=SpanKind.CLIENT)


def decision(address: Address, approve: bool) -> AbstractContextManager[Span]:
    """In the backend, around a decision."""
    if not is_on():
        return _NO_SPAN
    name = f"{'confirm' if approve else 'decline'} {address.agent}"
    return _span(name, _ids(Scope(address.workflow_id)), kind=SpanKind.CLIENT)


@contextmanager
def activity(scope: Scope, phase: str, attempt: int) -> Iterator[Span]:
    """Join the turn's trace. A call gets a span, under which the tool's own spans nest."""
    parent = _remote(scope.sender) if scope.sender else _derived(scope)
    joined = context.attach(_under(parent))
    try:
        if scope.tool is None:
            yield INVALID_SPAN
            return
        attributes = _ids(scope) | {"surecall.phase": phase, "surecall.attempt": attempt}
        operation = "close_card" if phase == "close_card" else "execute_tool"
        if operation == "execute_tool":
            attributes |= {"gen_ai.operation.name": operation, "gen_ai.tool.type": "function"}
        decider = _remote(scope.decider) if scope.decider else None
        with _span(f"{operation} {scope.tool}", attributes, links=[Link(decider)] if decider else []) as span:
            if decider:
                # A link can be followed only one way, so the decision's trace gets one that leads here.
                link, name = Link(span.get_span_context()), f"{phase} {scope.tool}"
                _tracer().start_span(name, _under(decider), attributes=_ids(scope), links=[link]).end()
            yield span
    finally:
        context.detach(joined)


def note_outcome(span: Span, ended: CallOutcome) -> None:
    span.set_attribute("surecall.outcome", ended.outcome)
    if ended.write:
        span.set_attribute("surecall.write.key", ended.write.key)
        span.set_attribute("surecall.write.state", str(ended.write.state))
        span.set_attribute("surecall.write.replayed", bool(ended.replayed))
    if ended.outcome not in _NOT_ERRORS:
        _fail(span, ended.outcome)


def model_call(model: str, max_tokens: int) -> AbstractContextManager[Span]:
    scope = SCOPE.get()
    if scope is None or not is_on():
        return _NO_SPAN
    attributes = {
        "gen_ai.operation.name": "generate_content",
        "gen_ai.request.model": model,
        "gen_ai.request.max_tokens": max_tokens,
    }
    return _span(f"generate_content {model}", attributes | _PROVIDER | _ids(scope), kind=SpanKind.CLIENT)


def note_reply(span: Span, outcome: "Reply | ModelFailure") -> None:
    if not span.is_recording():
        return
    span.set_attribute("gen_ai.usage.input_tokens", outcome.usage.input_tokens)
    span.set_attribute("gen_ai.usage.cache_read.input_tokens", outcome.usage.cached_tokens)
    span.set_attribute("gen_ai.usage.output_tokens", outcome.usage.output_tokens)
    if outcome.model_version:
        span.set_attribute("gen_ai.response.model", outcome.model_version)
    if isinstance(outcome, Exception):
        _fail(span, outcome.code)
        return
    span.set_attribute("gen_ai.response.finish_reasons", ["tool_call" if outcome.calls else "stop"])
    if outcome.response_id:
        span.set_attribute("gen_ai.response.id", outcome.response_id)


def note_calls_not_run(entries: Sequence[JournalEntry]) -> None:
    """A call that the model's activity answers itself, a refused one for example, still gets a span."""
    scope = SCOPE.get()
    if scope is None or scope.tool or not is_on():
        return
    for entry in entries:
        if isinstance(entry, CallAnswered) and entry.about.message_id == scope.message_id:
            tool = entry.about.tool if entry.version else "unknown"  # The model made the name up.
            ids = _ids(Scope(scope.workflow_id, scope.message_id, call_id=entry.about.call_id, tool=tool))
            with _span(f"execute_tool {tool}", ids | {"gen_ai.operation.name": "execute_tool"}) as span:
                span.set_attribute("surecall.phase", "not_run")
                note_outcome(span, CallOutcome(outcome=str(entry.outcome)))


def _tracer() -> trace.Tracer:
    return trace.get_tracer("surecall")


@contextmanager
def _span(name: str, attributes: Attributes, **options: Any) -> Iterator[Span]:
    # An exception's text and chain may quote a customer's record, so only its code is kept.
    with _tracer().start_as_current_span(
        name, attributes=attributes, record_exception=False, set_status_on_exception=False, **options
    ) as span:
        try:
            yield span
        except BaseException as error:
            _fail(span, _code_of(error))
            raise


def _code_of(error: BaseException) -> str:
    if isinstance(error, ApplicationError) and error.type:
        return error.type
    return error.code if isinstance(error, SurecallError) else type(error).__name__


def _fail(span: Span, code: str) -> None:
    span.set_attribute("error.type", code)
    span.set_status(StatusCode.ERROR)


def _ids(scope: Scope) -> Attributes:
    ids = {
        "gen_ai.agent.name": unquote(scope.workflow_id.split("/")[1]),
        "gen_ai.conversation.id": scope.workflow_id,
        "surecall.message.id": scope.message_id,
        "gen_ai.tool.name": scope.tool,
        "gen_ai.tool.call.id": scope.call_id and scrub_text(scope.call_id),
    }
    return {name: value for name, value in ids.items() if value}


def _under(parent: SpanContext) -> context.Context:
    return trace.set_span_in_context(trace.NonRecordingSpan(parent))


def _remote(parent: Parent) -> SpanContext:
    trace_id, span_id, flags = (int(part, 16) for part in parent)
    return SpanContext(trace_id, span_id, is_remote=True, trace_flags=TraceFlags(flags))


def _derived(scope: Scope) -> SpanContext:
    """Stands for the span that the sender did not make. The sampler judges it as it would any root."""
    trace_id = scope.trace_id
    assert trace_id
    sampler = getattr(trace.get_tracer_provider(), "sampler", None)
    verdict = sampler and sampler.should_sample(context.Context(), int(trace_id, 16), "invoke_agent")
    is_dropped = verdict and not verdict.decision.is_sampled()
    return _remote(Parent(trace_id, trace_id[:16], "00" if is_dropped else "01"))
