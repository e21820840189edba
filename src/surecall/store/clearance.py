"""What a plan needs before it may run, given what the ledger holds now. Cards and claims both ask here."""

from dataclasses import dataclass
from datetime import datetime

from surecall.rules import standard_results
from surecall.rules.approval import repeat_warning
from surecall.rules.call_errors import AlreadyRequested, Grounds, Refused
from surecall.rules.ledger import State
from surecall.rules.limits import Terms
from surecall.rules.quorum import Chain, Tally, with_requester_first
from surecall.rules.sentences import Sentences
from surecall.store import limits, repeats
from surecall.store.database import Tx
from surecall.store.sealed import Proposal, StoredPlan


@dataclass(frozen=True)
class Clearance:
    tally: Tally
    used: limits.Used
    warnings: list[str]


def assess(
    tx: Tx,
    proposal: Proposal,
    plan: StoredPlan | None,
    terms: Terms,
    so_far: Tally,
    sentences: Sentences,
    now: datetime,
) -> Clearance:
    """Locks the limits. Refuses past one that nobody may waive. `so_far` has the approvals given."""
    stages, warnings = terms.stages, []
    # Staff are warned of a repeat too, so only the user's own card spares the look.
    is_confirmed = any(vote.role is None for vote in so_far.votes) and not terms.may_involve_staff
    if plan and not is_confirmed and (earlier := repeats.last_done(tx, proposal, plan, now)):
        stages, is_done = with_requester_first(stages), earlier.state is State.SUCCEEDED
        warnings.append(repeat_warning(earlier.claimed_at, now, sentences, is_done=is_done))
    used = limits.weigh(tx, proposal.principal.tenant, terms, now)
    over = limits.passed(tx, terms, used)
    warnings += [sentences.over_limit_warning] if over else []
    chains = (Chain(stages=stages), *(Chain(stages=it.otherwise, limit=it.limit) for it in over))
    return Clearance(so_far.model_copy(update={"chains": chains}), used, warnings)


def refuse_if_requested(tx: Tx, proposal: Proposal, plan: StoredPlan | None) -> None:
    """Asking again for what awaits approval queues nothing, and does not go round the queue either."""
    if (earlier := repeats.awaiting_approval(tx, proposal, plan)) is None:
        return
    if earlier.request and earlier.request.principal.user == proposal.principal.user:
        raise AlreadyRequested(earlier.key)
    # Only a business key says that two users mean one write, so its outcome is not this user's.
    raise Refused(standard_results.BLOCKED_BY_REQUEST, grounds=Grounds(blocked_by=earlier.key))
