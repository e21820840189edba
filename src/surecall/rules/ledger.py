"""The life of a write. A timeout is not a failure: what may have landed stays `unknown` until proven."""

from enum import StrEnum


class State(StrEnum):
    IN_FLIGHT = "in_flight"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    NOT_APPLIED = "not_applied"
    UNKNOWN = "unknown"
    UNDONE = "undone"


class Event(StrEnum):
    SUCCESS = "success"
    REJECTION = "rejection"
    NO_EFFECT = "no_effect"
    DOUBT = "doubt"
    """A timeout, a crash, a lapsed lease or an unclassified error."""
    DISPROOF = "disproof"
    """An operator's verdict, or a reconciler's proof, that the write can never land."""
    COMPENSATION = "compensation"


class Claim(StrEnum):
    """What a caller that wants the write must do next."""

    RUN = "run"
    RETRY = "retry"
    WAIT = "wait"
    RECONCILE = "reconcile"
    REPLAY = "replay"
    CONFLICT = "conflict"


class Incident(StrEnum):
    """Trouble with a settled write. It stands in the operator's list until somebody acknowledges it."""

    SUCCEEDED_AFTER_FAILURE = "succeeded_after_failure"
    REJECTED_AFTER_SUCCESS = "rejected_after_success"
    COMPENSATION_FAILED = "compensation_failed"
    ON_SETTLED_FAILED = "on_settled_failed"


UNRESOLVED = (State.IN_FLIGHT, State.UNKNOWN)
"""These keep every other write off the resource."""
WITHOUT_EFFECT = (State.FAILED, State.UNDONE)
"""After these, the same intent gets a new key."""
MONEY_MOVED = (State.SUCCEEDED, State.UNDONE)
"""A provider's statement should show these, even if the money has since come back."""

# These speak only of the attempts made so far, so a later attempt voids them.
_FENCED = (Event.REJECTION, Event.NO_EFFECT, Event.DOUBT, Event.DISPROOF)

_ALWAYS = {
    (State.IN_FLIGHT, Event.SUCCESS): State.SUCCEEDED,
    (State.IN_FLIGHT, Event.DOUBT): State.UNKNOWN,
    (State.UNKNOWN, Event.SUCCESS): State.SUCCEEDED,
    (State.UNKNOWN, Event.DISPROOF): State.FAILED,
    # A paused worker paid after all. The ledger records what happened, whatever the verdict was.
    (State.FAILED, Event.SUCCESS): State.SUCCEEDED,
    (State.SUCCEEDED, Event.COMPENSATION): State.UNDONE,
}
_ONLY_ATTEMPT = _ALWAYS | {
    (State.IN_FLIGHT, Event.REJECTION): State.FAILED,
    (State.IN_FLIGHT, Event.NO_EFFECT): State.NOT_APPLIED,
    (State.UNKNOWN, Event.REJECTION): State.FAILED,
    (State.UNKNOWN, Event.NO_EFFECT): State.NOT_APPLIED,
}
# A retry's failure says nothing about the attempt before it.
_RETRY = _ALWAYS | {
    (State.IN_FLIGHT, Event.REJECTION): State.UNKNOWN,
    (State.IN_FLIGHT, Event.NO_EFFECT): State.UNKNOWN,
}


def after(state: State, event: Event, *, is_retry: bool = False, holds_fence: bool = True) -> State | None:
    """The next state, or None where the event changes nothing. `is_retry`: an earlier attempt is in doubt."""
    if event in _FENCED and not holds_fence:
        return None
    return (_RETRY if is_retry else _ONLY_ATTEMPT).get((state, event))


def incident_of(
    state: State, event: Event, *, is_retry: bool = False, holds_fence: bool = True
) -> Incident | None:
    """Where the event contradicts what the ledger has settled on."""
    if (state, event) == (State.FAILED, Event.SUCCESS):
        return Incident.SUCCEEDED_AFTER_FAILURE
    # The success stands: whoever reported it may have finished the job themselves.
    if (
        state in (State.SUCCEEDED, State.UNDONE)
        and event in (Event.REJECTION, Event.NO_EFFECT)
        and holds_fence
        and not is_retry
    ):
        return Incident.REJECTED_AFTER_SUCCESS
    return None


def on_claim(state: State | None, *, same_arguments: bool, may_retry: bool) -> Claim:
    """`may_retry`: the tool is `retry_safe`, and the downstream service still holds the key."""
    if state is None:
        return Claim.RUN
    if state in WITHOUT_EFFECT:
        return Claim.REPLAY
    if not same_arguments:
        return Claim.CONFLICT
    return {
        State.NOT_APPLIED: Claim.RUN,
        State.IN_FLIGHT: Claim.WAIT,
        State.UNKNOWN: Claim.RETRY if may_retry else Claim.RECONCILE,
        State.SUCCEEDED: Claim.REPLAY,
    }[state]
