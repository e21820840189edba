"""Whose approval a write still lacks, and whether a decision counts. Ledgers hold these records."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal, InvalidOperation
from typing import Self

from surecall.api.approvals import ApprovalDecision
from surecall.api.messages import Principal
from surecall.api.policy import APPROVAL_EXPIRY, Role, User
from surecall.base_models import Json, JsonObject, Record
from surecall.rules.approval import may_decide


class Stage(Record):
    """Without a `role`, it is the requester's."""

    role: str | None = None
    count: int = 1
    expires: timedelta = APPROVAL_EXPIRY
    may_edit: tuple[str, ...] = ()
    escalate: "Stage | None" = None

    @classmethod
    def of(cls, who: User | Role) -> Self:
        if isinstance(who, User):
            return cls()
        escalate = who.escalate and cls.of(who.escalate)
        return cls(
            role=who.name, count=who.count, expires=who.expires, may_edit=who.may_edit, escalate=escalate
        )

    @property
    def with_escalations(self) -> tuple["Stage", ...]:
        return (self, *(self.escalate.with_escalations if self.escalate else ()))


REQUESTER = Stage()


class Chain(Record):
    """Stages in order: those of the policy, or those that let a write pass one `limit`."""

    stages: tuple[Stage, ...]
    limit: str | None = None


class Vote(Record):
    user: str
    role: str | None = None
    """As which they were asked."""
    limits: tuple[str, ...] = ()
    """Those that the write was over when they were asked. Nobody allows what they did not see."""


@dataclass(frozen=True)
class OpenStage:
    stage: Stage
    place: str
    needed: int
    counted: frozenset[str]
    """Those who have counted already, and cannot again."""


class Tally(Record):
    """Each chain must be met. A person counts in one role, and once in each chain that asks for that role."""

    chains: tuple[Chain, ...] = ()
    votes: tuple[Vote, ...] = ()
    escalated: tuple[str, ...] = ()
    """The places of the stages whose time ran out."""

    @property
    def limits(self) -> tuple[str, ...]:
        return tuple(chain.limit for chain in self.chains if chain.limit)

    @property
    def open_stage(self) -> OpenStage | None:
        roles: dict[str, str | None] = {}
        return next(filter(None, (self._open_in(chain, roles) for chain in self.chains)), None)

    @property
    def waits_for_requester(self) -> bool:
        return (open_stage := self.open_stage) is not None and open_stage.stage.role is None

    @property
    def involves_requester(self) -> bool:
        return any(stage.role is None for chain in self.chains for stage in chain.stages)

    @property
    def involves_staff(self) -> bool:
        return any(stage.role for chain in self.chains for stage in chain.stages)

    def _open_in(self, chain: Chain, roles: dict[str, str | None]) -> OpenStage | None:
        """`roles` has the role in which each person has counted so far, and gains those of this chain."""
        votes = [vote for vote in self.votes if chain.limit in (None, *vote.limits)]
        counted: set[str] = set()
        for index, stage in enumerate(chain.stages):
            place = f"{chain.limit or ''}/{index}/{stage.role or ''}"
            while stage.escalate and place in self.escalated:
                stage = stage.escalate
                place = f"{place}/{stage.role}"
            used = counted | {user for user, role in roles.items() if role != stage.role}
            free = dict.fromkeys(it.user for it in votes if it.role == stage.role and it.user not in used)
            if len(free) < stage.count:
                return OpenStage(stage, place, stage.count - len(free), frozenset(used | free.keys()))
            counted.update(seated := list(free)[: stage.count])
            roles |= dict.fromkeys(seated, stage.role)
        return None

    def with_vote_of(self, user: str) -> Self:
        """For the open stage."""
        open_stage = self.open_stage
        assert open_stage
        vote = Vote(user=user, role=open_stage.stage.role, limits=self.limits)
        return self.model_copy(update={"votes": (*self.votes, vote)})

    def after_edit_by(self, user: str) -> Self:
        """Where the editor knows the new plan. Nobody else does."""
        return self.model_copy(update={"votes": self.with_vote_of(user).votes[-1:]})

    def after_timeout(self) -> Self | None:
        """None where nobody takes the open stage over."""
        open_stage = self.open_stage
        if open_stage is None or open_stage.stage.escalate is None:
            return None
        return self.model_copy(update={"escalated": (*self.escalated, open_stage.place)})


def is_foreseen(before: Json, edit: JsonObject, after: Json) -> bool:
    """Whether the new plan shows nothing but the old one's values and those that the editor gave."""
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return False
    if not edit.keys() <= before.keys() == after.keys():
        return False
    return all(_is_same(edit[name], it) if name in edit else before[name] == it for name, it in after.items())


def _is_same(given: Json, shown: Json) -> bool:
    """A plan shows the amount 600 as "600.00". Whole numbers that are both text may be IDs, such as "007"."""
    if isinstance(given, str) and isinstance(shown, str) and "." not in given + shown:
        return given == shown
    try:
        return Decimal(str(given)) == Decimal(str(shown))
    except InvalidOperation:
        return bool(given == shown)


def with_requester_first(stages: Sequence[Stage]) -> tuple[Stage, ...]:
    """Unless they are asked in any case."""
    return tuple(stages) if any(stage.role is None for stage in stages) else (REQUESTER, *stages)


def why_not_approve(tally: Tally, tenant: str, requester: str, principal: Principal) -> str | None:
    """The reason for which an approval would be refused. `rules.approval` words each."""
    if principal.tenant != tenant:
        return "wrong_tenant"
    if (open_stage := tally.open_stage) is None:
        return "already_approved"
    is_requester, role = may_decide(principal, tenant, requester), open_stage.stage.role
    if role is None:
        return None if is_requester else "waits_for_user"
    if is_requester:
        return "own_request"
    if principal.user in open_stage.counted:
        return "already_counted"
    return None if role in principal.roles else "wrong_role"


def why_not(tally: Tally, tenant: str, requester: str, decision: ApprovalDecision) -> str | None:
    """Of a decision on the present plan of a write that has not started."""
    principal, open_stage = decision.principal, tally.open_stage
    if not decision.approve and may_decide(principal, tenant, requester):
        return None  # A withdrawal.
    reason = why_not_approve(tally, tenant, requester, principal)
    if open_stage and reason == "already_counted" and (decision.edit or not decision.approve):
        # Until the stage is over, they may think again.
        reason = None if open_stage.stage.role in principal.roles else "wrong_role"
    if reason or open_stage is None:
        return reason
    if not (decision.approve or (decision.reason or "").strip()):
        return "reason_needed"
    return None if set(decision.edit or ()) <= set(open_stage.stage.may_edit) else "forbidden_edit"
