"""A tool's `approvals` and `limits`: checking them when it is declared, and applying them to a plan."""

from collections.abc import Callable, Collection, Iterable, Sequence
from decimal import Decimal
from typing import Any

from surecall.api.context import Context
from surecall.api.errors import DefinitionError, Rejected
from surecall.api.origins import Origins
from surecall.api.policy import Limit, Role, User, checked_stages
from surecall.rules import idempotency
from surecall.rules.limits import Share, Terms, amount_of
from surecall.rules.quorum import REQUESTER, Stage
from surecall.tools.arguments import Arguments
from surecall.tools.binding import Call
from surecall.tools.canonical_json import as_text, canonical
from surecall.tools.templates import CONTEXT_FIELDS, Slot, Template, follow, is_of_context

_PER = {
    "user": "{ctx.principal.user}",
    "tenant": "{ctx.principal.tenant}",
    "conversation": "{ctx.agent}/{ctx.conversation_id}",
}


class DeclaredLimit:
    """`has` says whether the plan, or for a write the arguments, can have a field."""

    def __init__(self, limit: Limit, tool: str, has: Callable[[Sequence[str]], bool], where: str) -> None:
        if not isinstance(limit, Limit):
            raise DefinitionError('limits takes a list of limits, such as [Limit(1000, of="amount")]')
        self.limit = limit
        window = f" in {_span(limit.within.total_seconds())}" if limit.within else ""
        self.name = limit.name or f"{tool} {limit.of or 'count'} per {limit.per}{window}"
        self._of = tuple(limit.of.split(".")) if limit.of else None
        self._per = Template(_PER.get(limit.per, limit.per), "per")
        self._of_context = {it for it in self._per.slots if is_of_context(it)}
        if not self._per.slots:
            raise DefinitionError(f"per is {limit.per!r}; use {', '.join(_PER)}, or a template with a field")
        if self._of and not has(self._of):
            raise DefinitionError(f"a limit adds up `{limit.of}`, which is not a field of {where}")
        for slot in self._per.slots:
            if slot.spec or not (slot in self._of_context or has(slot.path)):
                raise DefinitionError(
                    f"a limit is per `{slot}`; name a field of {where} without a format, or of ctx: "
                    f"{', '.join(CONTEXT_FIELDS)}, principal.attributes.NAME"
                )

    @property
    def per_fields(self) -> set[str]:
        """What tells one of its totals from another, such as `ctx.principal.user`."""
        return set(map(str, self._per.slots))

    def share(self, ctx: Context, fields: Any) -> Share:
        limit = self.limit
        amount = amount_of(follow(fields, self._of)) if self._of else Decimal(1)
        if amount is None:
            raise _unmeasurable(f"`{limit.of}` must be given, as a number of 0 or more")

        def value_of(slot: Slot) -> str:
            value = follow(ctx, slot.path[1:]) if slot in self._of_context else follow(fields, slot.path)
            if value is None:
                raise _unmeasurable(f"`{slot}` must be given")
            return as_text(canonical(value))

        values = {slot: value_of(slot) for slot in self._per.slots}
        return Share(
            name=self.name,
            maximum=Decimal(str(limit.maximum)),
            within=limit.within,
            otherwise=tuple(map(Stage.of, limit.otherwise)),
            of=limit.of,
            bucket=idempotency.limit_bucket(ctx.principal.tenant, self.name, list(values.values())),
            subject=self._per.render(values.__getitem__),
            amount=amount,
        )


class DeclaredTerms:
    """Without `approvals`, the user confirms an action, and nobody a write."""

    def __init__(
        self,
        approvals: Call | Sequence[User | Role] | None,
        limits: Sequence[DeclaredLimit],
        arguments: Collection[str],
        *,
        is_action: bool,
    ) -> None:
        self.limits = limits
        self.are_declared = approvals is not None or bool(limits)
        self._arguments = arguments
        self._policy = approvals if isinstance(approvals, Call) else None
        self._stages: tuple[Stage, ...] = (REQUESTER,) if is_action else ()
        if approvals is not None and not isinstance(approvals, Call):
            self._stages = self._checked("approvals is", approvals)
        for it in limits:
            self._checked("otherwise is", it.limit.otherwise)

    @property
    def always_asks(self) -> bool:
        """Whether somebody is known to approve every call. Of a function that cannot be known."""
        return self._policy is None and bool(self._stages)

    async def of(self, ctx: Context, arguments: Arguments, plan: Any) -> Terms:
        """`plan` is None for a write."""
        stages = self._stages
        if self._policy:
            # A call that was made before the policy asked for origins has none that is known.
            origins = Origins(dict.fromkeys(self._arguments, "model"), **arguments.origins)
            returned = await self._policy(arguments.values, ctx=ctx, plan=plan, origins=origins)
            stages = self._checked("what approvals returned is", returned)
        fields = arguments.canonical if plan is None else plan
        shares = tuple(it.share(ctx, fields) for it in self.limits)
        return Terms(stages=stages, shares=shares, are_declared=self.are_declared)

    def _checked(self, what: str, given: object) -> tuple[Stage, ...]:
        stages = tuple(map(Stage.of, checked_stages(what, given)))
        for stage in (it for first in stages for it in first.with_escalations):
            if missing := set(stage.may_edit) - set(self._arguments):
                raise DefinitionError(
                    f"may_edit of {stage.role} names `{min(missing)}`, which is not an argument; "
                    f"the arguments are: {', '.join(self._arguments) or 'none'}"
                )
        return stages


def require_shared_alike(limits: Iterable[DeclaredLimit]) -> None:
    """Limits of one name keep one total, so they must count in one way."""
    ways: dict[str, object] = {}
    for it in limits:
        way = it.limit.per, it.limit.within, it.limit.of is None
        if ways.setdefault(it.name, way) != way:
            raise DefinitionError(
                f"two limits are named {it.name!r} and differ in `per`, in `within` or in having `of`; "
                "make them alike, or rename one"
            )


def _unmeasurable(need: str) -> Rejected:
    return Rejected("LIMIT_NEEDS_VALUE", f"Not run: a limit applies to this, and so {need}.", retryable=True)


def _span(seconds: float) -> str:
    unit, size = next(
        it for it in (("d", 86_400), ("h", 3_600), ("s", 0)) if not it[1] or not seconds % it[1]
    )
    return f"{seconds / (size or 1):.15g}{unit}"
