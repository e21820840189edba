"""The life of a write. A timeout is not a failure: what may have landed stays `unknown` until proven."""

from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple


class State(StrEnum):
    IN_FLIGHT = "in_flight"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    NOT_APPLIED = "not_applied"
    UNKNOWN = "unknown"
    UNDONE = "undone"
    AWAITING_APPROVAL = "awaiting_approval"
    PENDING = "pending"
    SIMULATED = "simulated"
    REVERSED = "reversed"


class Event(StrEnum):
    SUCCESS = "success"
    REJECTION = "rejection"
    NO_EFFECT = "no_effect"
    DOUBT = "doubt"
    """A timeout, a crash, a lapsed lease or an unclassified error."""
    DISPROOF = "disproof"
    """An operator's verdict, or a reconciler's proof, that the write can never land."""
    COMPENSATION = "compensation"
    HOLD = "hold"
    """The claim is taken back in its own transaction, since an approval is lacking."""
    SIMULATION = "simulation"
    """The claim is taken back in its own transaction, since a shadow is on."""
    REFUSAL = "refusal"
    """A write that awaits approval is denied, withdrawn, out of time or no longer possible."""
    ACCEPTANCE = "acceptance"
    """The provider has taken the write on, and will say later how it ended."""
    DEADLINE = "deadline"
    RETURN = "return"
    """The provider's word that the write has failed, or has come back."""
    STEP_PENDING = "step_pending"
    STEP_SETTLED = "step_settled"
    """The step that kept the write pending has ended, and the rest has yet to run."""
    UNWINDING = "unwinding"
    """The write has failed, and steps of it stand."""
    UNWOUND = "unwound"
    """Its steps have been undone."""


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
    CONFLICTING_WORDS = "conflicting_words"
    REFERENCE_UNKNOWN = "reference_unknown"
    """The write has succeeded, and a return that its provider sends by reference would not find it."""
    STEPS_STUCK = "steps_stuck"
    """Steps of a failed write stand, and Surecall cannot undo them. The write stays `unknown`."""


UNRESOLVED = (State.IN_FLIGHT, State.UNKNOWN)
"""These keep every other write off the resource."""
WAITING = (State.AWAITING_APPROVAL, State.PENDING)
"""For people or a provider, in the write's own workflow."""
WITHOUT_EFFECT = (State.FAILED, State.UNDONE, State.SIMULATED, State.REVERSED)
"""After these, the same intent gets a new key."""
MONEY_MOVED = (State.SUCCEEDED, State.UNDONE, State.REVERSED)
"""A provider's statement should show these, even if the money has since come back."""
COUNTED = (*UNRESOLVED, State.PENDING, State.SUCCEEDED)
"""Money has moved, or may have. These count towards limits."""

# These speak only of the attempts made so far, so a later attempt voids them.
_FENCED = (Event.REJECTION, Event.NO_EFFECT, Event.DOUBT, Event.DISPROOF, Event.STEP_PENDING, Event.UNWOUND)

_ALWAYS = {
    (State.IN_FLIGHT, Event.SUCCESS): State.SUCCEEDED,
    (State.IN_FLIGHT, Event.DOUBT): State.UNKNOWN,
    (State.UNKNOWN, Event.SUCCESS): State.SUCCEEDED,
    (State.UNKNOWN, Event.DISPROOF): State.FAILED,
    # A paused worker paid after all. The ledger records what happened, whatever the verdict was.
    (State.FAILED, Event.SUCCESS): State.SUCCEEDED,
    (State.SUCCEEDED, Event.COMPENSATION): State.UNDONE,
    (State.AWAITING_APPROVAL, Event.REFUSAL): State.FAILED,
    # An operator's word, after a backup from before the commit has been restored.
    (State.AWAITING_APPROVAL, Event.SUCCESS): State.SUCCEEDED,
    (State.IN_FLIGHT, Event.ACCEPTANCE): State.PENDING,
    (State.UNKNOWN, Event.ACCEPTANCE): State.PENDING,
    (State.FAILED, Event.ACCEPTANCE): State.PENDING,
    (State.PENDING, Event.SUCCESS): State.SUCCEEDED,
    (State.PENDING, Event.DISPROOF): State.FAILED,
    (State.PENDING, Event.DEADLINE): State.UNKNOWN,
    (State.PENDING, Event.RETURN): State.FAILED,
    (State.UNKNOWN, Event.RETURN): State.FAILED,
    (State.SUCCEEDED, Event.RETURN): State.REVERSED,
    (State.REVERSED, Event.SUCCESS): State.SUCCEEDED,
    # `rules.write_steps` says when these take the place of another event.
    (State.IN_FLIGHT, Event.STEP_PENDING): State.PENDING,
    (State.UNKNOWN, Event.STEP_PENDING): State.PENDING,
    (State.PENDING, Event.STEP_SETTLED): State.UNKNOWN,
    (State.IN_FLIGHT, Event.UNWINDING): State.UNKNOWN,
    (State.UNKNOWN, Event.UNWINDING): State.UNKNOWN,
    (State.PENDING, Event.UNWINDING): State.UNKNOWN,
    (State.FAILED, Event.UNWINDING): State.UNKNOWN,  # A step that had failed has landed after all.
    (State.IN_FLIGHT, Event.UNWOUND): State.FAILED,
    (State.UNKNOWN, Event.UNWOUND): State.FAILED,
}
_ONLY_ATTEMPT = _ALWAYS | {
    (State.IN_FLIGHT, Event.REJECTION): State.FAILED,
    (State.IN_FLIGHT, Event.NO_EFFECT): State.NOT_APPLIED,
    (State.UNKNOWN, Event.REJECTION): State.FAILED,
    (State.UNKNOWN, Event.NO_EFFECT): State.NOT_APPLIED,
    (State.IN_FLIGHT, Event.HOLD): State.AWAITING_APPROVAL,
    (State.IN_FLIGHT, Event.SIMULATION): State.SIMULATED,
}
# A retry's failure says nothing about the attempt before it.
_RETRY = _ALWAYS | {
    (State.IN_FLIGHT, Event.REJECTION): State.UNKNOWN,
    (State.IN_FLIGHT, Event.NO_EFFECT): State.UNKNOWN,
}


class Facts(NamedTuple):
    """What a change depends on, beside the state and the event."""

    is_retry: bool = False
    """An earlier attempt is in doubt."""
    holds_fence: bool = True
    was_approved: bool = False
    """It has awaited approval, and so has a workflow to try it again."""
    was_accepted: bool = False
    was_returned: bool = False
    """The provider's latest word is of failure."""


def after(state: State, event: Event, facts: Facts = Facts()) -> State | None:  # noqa: B008  # frozen
    """The next state, or None where the event changes nothing."""
    if is_outdated(event, facts):
        return None
    following = (_RETRY if facts.is_retry else _ONLY_ATTEMPT).get((state, event))
    return State.AWAITING_APPROVAL if following is State.NOT_APPLIED and facts.was_approved else following


def is_outdated(event: Event, facts: Facts) -> bool:
    """What the provider has said outranks what an attempt, or a slow reconciler, found before."""
    return (
        (event in _FENCED and not facts.holds_fence)
        or (event in (Event.ACCEPTANCE, Event.REJECTION, Event.NO_EFFECT) and facts.was_accepted)
        or (event is Event.SUCCESS and facts.was_returned)
    )


def incident_of(state: State, event: Event, facts: Facts = Facts()) -> Incident | None:  # noqa: B008  # frozen
    """Where the event contradicts what the ledger has settled on."""
    if is_outdated(event, facts):
        return None
    if state in (State.FAILED, State.REVERSED) and event in (Event.SUCCESS, Event.ACCEPTANCE):
        return Incident.SUCCEEDED_AFTER_FAILURE
    # The success stands: whoever reported it may have finished the job themselves.
    is_denial = event in (Event.REJECTION, Event.NO_EFFECT) and not facts.is_retry
    if state in (State.SUCCEEDED, State.UNDONE) and is_denial:
        return Incident.REJECTED_AFTER_SUCCESS
    # The write has been taken back twice: by its compensation, and by its provider.
    return Incident.CONFLICTING_WORDS if (state, event) == (State.UNDONE, Event.RETURN) else None


def on_claim(
    state: State | None, *, same_arguments: bool, may_retry: bool, is_approved: bool = False
) -> Claim:
    """`may_retry`: the tool is `retry_safe`, and the downstream service still holds the key.

    `is_approved`: the caller is the write's own workflow, and the write has every approval.
    """
    if state is None:
        return Claim.RUN
    if state in WITHOUT_EFFECT:
        return Claim.REPLAY
    if not same_arguments:
        return Claim.CONFLICT
    return {
        State.NOT_APPLIED: Claim.RUN,
        State.AWAITING_APPROVAL: Claim.RUN if is_approved else Claim.REPLAY,
        State.IN_FLIGHT: Claim.WAIT,
        State.UNKNOWN: Claim.RETRY if may_retry else Claim.RECONCILE,
        State.PENDING: Claim.REPLAY,
        State.SUCCEEDED: Claim.REPLAY,
    }[state]


def is_stopped(control: str | None, *, is_first_attempt: bool) -> bool:
    """A retry or a compensation cannot be simulated, so a shadow stops it as a pause does."""
    return control == "pause" or (control == "shadow" and not is_first_attempt)


def instead_of_calling(control: str | None, *, lacks_approval: bool) -> Event | None:
    """For a first attempt that is neither stopped nor refused by a limit."""
    return Event.HOLD if lacks_approval else Event.SIMULATION if control == "shadow" else None


class Word(NamedTuple):
    """What a provider has said of a write, and when by its own clock."""

    succeeded: bool
    at: datetime | None = None


def weigh_word(state: State, last: Word | None, word: Word) -> Event | Incident | None:
    """None where the word is out of date. Without times, a failure is taken to be the later word."""
    if last and last.at and word.at and word.at < last.at:
        return None
    if not word.succeeded:
        return Event.RETURN
    if last is None or last.succeeded or (last.at and word.at and word.at > last.at):
        return Event.SUCCESS
    # For a reversed write it repeats what was known. For a failed one, only a person can find the order.
    return Incident.CONFLICTING_WORDS if state is State.FAILED else None


def next_poll(since: datetime, deadline: datetime, now: datetime) -> datetime:
    """When to ask about a pending write: less often as it ages, and last at its deadline."""
    shortest = min((deadline - since) / 10, timedelta(minutes=1))
    return min(now + min(max((now - since) / 4, shortest), timedelta(hours=1)), deadline)
