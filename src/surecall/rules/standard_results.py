"""The answers that Surecall itself gives to a call. The codes are a stable contract.

Models repeat these to customers, so none uses a word that means something else in a shop or a bank,
such as "declined", "returned" or "cancelled".
"""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from surecall.api.messages import CardState
from surecall.rules.result import Effect, Result

_NAMES_LISTED = 40


def _listed(tools: Iterable[str]) -> str:
    names = list(tools)
    return ", ".join(names[:_NAMES_LISTED]) + (", ..." if len(names) > _NAMES_LISTED else "")


def unknown_tool(available: Iterable[str]) -> Result:
    names = _listed(available)
    remedy = f"Call one of: {names}." if names else "Answer in text."
    return Result.error(
        "UNKNOWN_TOOL", f"There is no such tool. {remedy}", retryable=True, invalid="unknown_tool"
    )


def not_allowed(available: Iterable[str]) -> Result:
    names = _listed(available)
    remedy = f"Call one of: {names}." if names else "Answer in text."
    message = f"This tool may not be called now. {remedy}"
    return Result.error("TOOL_NOT_ALLOWED", message, retryable=True, invalid="not_allowed")


def barred(tool: str) -> Result:
    message = (
        "Not run: the same request has had its answer already, and that answer stands. Do not repeat it."
    )
    return Result.error("CALL_BARRED", message, invalid=f"{tool}:barred")


def denied(effect: Effect) -> Result:
    # One wording for "not yours" and "does not exist", so that neither reveals the other.
    message = "This was not found among what the user may access. Ask the user to check the details."
    return Result.error("NOT_AUTHORIZED", message, final=effect != "read")


def already_done(summary: str) -> Result:
    message = (
        f"Not run: an earlier change to the same thing has just turned out to have gone through "
        f"({summary}). Tell the user so, and do not try again."
    )
    return Result.error("ALREADY_DONE", message, final=True)


def over_limit(left: tuple[str, Decimal] | None, fits_at: datetime | None) -> Result:
    """`left` is the field that the limit adds up, and how much more of it fits now."""
    now = f"At most {left[1]:f} more of {left[0]} is allowed now." if left else "No more are allowed now."
    then = "Waiting will not make room for it."
    if fits_at:
        then = (
            f"There is room for it from {fits_at.astimezone(UTC) + timedelta(minutes=1):%Y-%m-%d %H:%M} UTC."
        )
    return Result.error("LIMIT_EXCEEDED", f"Not run: this would go past a limit. {now} {then} Tell the user.")


def failed(*, timed_out: bool) -> Result:
    if timed_out:
        return Result.error(
            "TIMEOUT", "The tool did not answer in time. Nothing was changed.", retryable=True
        )
    return Result.error("TOOL_FAILED", "The tool failed. Nothing was changed.", retryable=True)


def delegate_stopped(reason: str, record: str, *, final: bool) -> Result:
    """`record` says what the delegate's writes have come to."""
    why = "The agent stopped before it had an answer."
    if reason == "superseded":
        why = (
            "The conversation moved on before the agent had finished. A typed 'yes' is not a confirmation: "
            "if the user still wants this, ask the agent again."
        )
    return Result.error("DELEGATE_STOPPED", f"{why} {record}", retryable=not final, final=final)


OVER_BUDGET = Result.error("BUDGET_EXCEEDED", "Not run: the limit on calls has been reached.")
TOO_MANY_CALLS = Result.error(
    "TOO_MANY_CALLS", "Not run: there were too many calls in one response. Call it again.", retryable=True
)
PREREQUISITE_FAILED = Result.error(
    "PREREQUISITE_FAILED", "Not run: a call that this one depends on did not succeed.", retryable=True
)
NOT_RUN = Result.error("NOT_RUN", "Not run: the turn ended first. Nothing was changed.", retryable=True)
MUST_RUN_ALONE = Result.error(
    "MUST_RUN_ALONE",
    "Not run: the user must confirm this, so it cannot be made together with other changes. Call it alone.",
    retryable=True,
)
TOOL_CHANGED = Result.error(
    "TOOL_CHANGED", "Not run: the tool was changed or removed meanwhile. Nothing was changed.", retryable=True
)
BUSY = Result.error("BUSY", "Not run: too much else is using this. Nothing was changed.", retryable=True)
UNKNOWN_CURSOR = Result.error(
    "UNKNOWN_CURSOR",
    "cursor: not a cursor of this conversation. Pass a next_cursor exactly as it was given.",
    retryable=True,
    invalid="unknown_cursor",
)
CONFLICT = Result.error(
    "IDEMPOTENCY_CONFLICT", "Not run: this was already requested with other arguments. Tell the user."
)
KEY_TAKEN = Result.error(
    "IDEMPOTENCY_CONFLICT",
    "Not run: an earlier request has the same reference, and it is not known whether that was this one. "
    "Tell the user.",
)
RESOURCE_BLOCKED = Result.error(
    "RESOURCE_BLOCKED",
    "Not run: an earlier change to the same thing is still being checked. "
    "Tell the user so, and do not try again.",
    final=True,
)
CHANGED_SINCE = Result.error(
    "CHANGED_SINCE",
    "Not run: the same request was carried out earlier, and another change has been made since. That later "
    "change still stands. Tell the user so, and ask what they want now.",
)
OUTCOME_UNKNOWN = Result.error(
    "OUTCOME_UNKNOWN",
    "It is not known whether this went through; it is being checked. Tell the user exactly that. "
    "Do not claim success or failure, and do not try again.",
    final=True,
)
DISPROVED = Result.error("WRITE_FAILED", "This did not go through. Nothing was changed.", retryable=True)
UNDONE = Result.error(
    "COMPENSATED", "This was undone, because a call made together with it failed.", retryable=True
)
UNDO_FAILED = Result.error(
    "COMPENSATION_FAILED",
    "This went through, a call made together with it failed, and undoing it could not be confirmed. "
    "Tell the user so.",
    final=True,
)
BLOCKED_BY_PENDING = Result.error(
    "RESOURCE_BLOCKED",
    "Not run: an earlier change to the same thing is still on its way. "
    "Tell the user so, and do not try again.",
    final=True,
)
BLOCKED_BY_REQUEST = Result.error(
    "RESOURCE_BLOCKED", "Not run: another request for the same thing is waiting for approval.", final=True
)
PAUSED = Result.error(
    "PAUSED", "Not run: this is switched off for now. Nothing was changed. Tell the user to try again later."
)
NEEDS_USER = Result.error(
    "NEEDS_USER",
    "Not run: this needs the user's confirmation, and no user is present. Nothing was changed. "
    "Do not try again.",
)
SIMULATED = Result.error(
    "SIMULATED", "This is on trial, so it was not carried out. Nothing was changed. Tell the user so."
)
AWAITING_APPROVAL = Result.error(
    "AWAITING_APPROVAL",
    "This has been requested, and waits for approval. Nothing is done yet. Tell the user that they will hear "
    "the outcome. Do not request it again.",
)
APPROVAL_DENIED = Result.error("APPROVAL_DENIED", "This was not approved. Nothing was changed.")
APPROVAL_EXPIRED = Result.error("APPROVAL_EXPIRED", "This was not approved in time. Nothing was changed.")
HELD_TOO_LONG = Result.error(
    "HELD_TOO_LONG", "This was approved, but could not be carried out in time. Nothing was changed."
)
WITHDRAWN = Result.error("WITHDRAWN", "The user took this request back. Nothing was changed.")
PENDING = Result.error(
    "PENDING",
    "This has been accepted and is on its way, but is not complete. Tell the user that they will hear the "
    "outcome. Do not call it done, and do not try again.",
)
REVERSED = Result.error("REVERSED", "This went through at first, and has come back since.", retryable=True)
BY_OPERATOR = "A member of staff has confirmed that this went through."

CARD_CLOSED = {
    CardState.DECLINED: Result.error(
        "DECLINED",
        "The user chose not to go ahead, so nothing was changed. Do not offer it again unless asked.",
    ),
    CardState.EXPIRED: Result.error("EXPIRED", "The user did not confirm in time. Nothing was changed."),
    CardState.SUPERSEDED: Result.error(
        "SUPERSEDED",
        "The conversation moved on before the user confirmed. Nothing was changed. A typed 'yes' is not a "
        "confirmation: if the user still wants this, call the tool again.",
        retryable=True,
    ),
    CardState.STALE: Result.error(
        "STALE", "The details have changed since this was shown, so it was not carried out.", retryable=True
    ),
}

_WITHOUT_THE_TOOL = (
    *(it for it in list(globals().values()) if isinstance(it, Result)),
    *CARD_CLOSED.values(),
    *(failed(timed_out=it) for it in (True, False)),
    denied("read"),
    denied("write"),
)


def is_fixed(result: Result) -> bool:
    """Whether it is one of the answers above, in which no word is a tool's."""
    return result in _WITHOUT_THE_TOOL
