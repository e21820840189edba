"""One declared tool: its contract, and the ways in which the executor calls it."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

from surecall.api.context import Context
from surecall.api.errors import DefinitionError, Rejected
from surecall.api.messages import Principal
from surecall.api.outcome import Outcome
from surecall.api.pending import Pending
from surecall.base_models import Json, JsonObject
from surecall.redaction.scrub import keeping_amounts
from surecall.rules.limits import Terms
from surecall.rules.result import Effect
from surecall.tools import argument_errors, hints, schemas
from surecall.tools.arguments import Arguments
from surecall.tools.binding import Call, bind_check, parameters_of
from surecall.tools.canonical_json import as_text, digest, dumps
from surecall.tools.definitions import Definition
from surecall.tools.invocation import Function, label, no_exit, run_to_the_end
from surecall.tools.options import (
    EXPIRY,
    MAX_RESOURCES,
    RETRY_WINDOW,
    Options,
    Retry,
    authorizer,
    check_options,
    several,
    timeout_of,
)
from surecall.tools.parameters import TypedParameters
from surecall.tools.placeholders import placeholders
from surecall.tools.plans import Plan, Planner
from surecall.tools.receipts import Receipt, Requested
from surecall.tools.reference_place import reference_place
from surecall.tools.results import Shaper
from surecall.tools.same_name_tools import Likeness
from surecall.tools.stored_results import ResultType
from surecall.tools.templates import CONTEXT_FIELDS, Slot, Template, follow, is_of_context
from surecall.tools.terms import DeclaredLimit, DeclaredTerms
from surecall.tools.trust import traced_parameters

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,63}")
# Every request carries these. The guards enforce the effect, whatever the model takes it to be.
_EFFECT_NOTES = {
    "read": "Read-only.",
    "write": "Writes at once.",
    "action": "Runs only once the user confirms.",
}
_POLICY_NOTE = "May run at once, or wait for approval."

_Key = Callable[[Context, Arguments], Any]


def names_of(name: str, effect: Effect) -> tuple[str, str]:
    """The name that is declared to the model, and the same without an action's prefix."""
    if not isinstance(name, str):
        raise DefinitionError("the name must be text")
    short = name.removeprefix("prepare_") if effect == "action" else name
    declared = f"prepare_{short}" if effect == "action" else name
    if not short or not _NAME.fullmatch(declared):
        raise DefinitionError(
            f"Gemini refuses the name {declared!r}; pass name= with up to 64 letters, digits and "
            "`_.:-`, starting with a letter or `_`"
        )
    return declared, short


class Tool:
    """Made by `Agent.read`, `write`, `action`, `add_tool` and `mcp`."""

    def __init__(
        self,
        name: str,
        description: str | None,
        effect: Effect,
        definition: Definition,
        options: Options,
        agent_authorize: Function | None = None,
    ) -> None:
        check_options(effect, options)
        self.effect = effect
        self.name, self.short_name = names_of(name, effect)
        notes = definition.notes if description is None else ()
        description = definition.description if description is None else description
        if not isinstance(description, str) or not description.strip():
            raise DefinitionError("the model needs to know what it does; add a docstring or description=")
        self.description = description.strip()
        self.parameters: JsonObject = definition.parameters.declared
        self._choices = schemas.choices(self.parameters)
        self.result_annotation = hints.without(definition.result, Pending)
        self.plan_annotation = definition.plan
        self.on_demand = options.get("on_demand", False)
        self.view = options.get("view")
        self.shaper = Shaper(self.result_annotation, self.view)
        self.reference_place = reference_place(definition.result)
        self._definition = definition
        self._set_trust(options)
        self._set_limits(options)
        self._bind_checks(options, agent_authorize)
        self._bind_recovery(options)
        self._resources = [self._key("resource", it, as_text) for it in several(options.get("resource"))]
        # Braces around JSON keep ("a:b", "c") apart from ("a", "b:c"), and (1, 23) from (12, 3).
        self._intent = self._key("intent", options.get("intent"), lambda value: f"{{{dumps(value)}}}")
        summary = options.get("summary")
        if effect == "action":
            title = self.short_name.replace("_", " ").capitalize()
            has = definition.parameters.has if definition.plan_is_arguments else None
            self._planner = Planner(
                title, definition.plan, definition.namespace, summary, has, definition.defaulted
            )
        self.declared_terms = self._terms(options)
        self._set_version(None if callable(summary) else summary)
        receipt = options.get("receipt")
        self.receipt = None if receipt is None else Receipt(receipt, self.shaper.annotation, definition)
        self.has_approval_policy = options.get("approvals") is not None
        self.told = "\n\n".join([self.description, *notes])
        """What the model reads of it, before the note on its effect."""
        note = _POLICY_NOTE if self.has_approval_policy else _EFFECT_NOTES[effect]
        self.declaration: JsonObject = {
            "name": self.name,
            "description": f"{self.told}\n{note}",
            "parametersJsonSchema": self.parameters,
        }

    def __repr__(self) -> str:
        return f"<Tool {self.name} ({self.effect}, version {self.version})>"

    def _set_version(self, summary: str | Mapping[str, str] | None) -> None:
        shapes = (
            self.result_annotation,
            self.plan_annotation,
            self.view if inspect.isclass(self.view) else None,
        )
        contracts = [hints.contract_of(shape, self._definition.namespace) for shape in shapes]
        rest = (
            [contracts, summary, self._definition.origin] if self._definition.origin else [contracts, summary]
        )
        self.version = digest([self.name, self.effect, self.description, self.parameters, *rest])[:12]
        # People have seen what they approve, so the words that led the model to it no longer matter.
        bare = [self.name, hints.without_prose(self.parameters), *rest]
        is_approved = self.effect == "action" or any(it.limit.otherwise for it in self.declared_terms.limits)
        self.contract = digest(bare)[:12] if is_approved else None

    def is_as(self, version: str | None, contract: str | None) -> bool:
        """Whether a call that was made to that version of the tool still means the same."""
        return version == self.version or (contract is not None and contract == self.contract)

    def _terms(self, options: Options) -> DeclaredTerms:
        definition, is_action = self._definition, self.effect == "action"

        def has(path: Sequence[str]) -> bool:
            if not is_action or definition.plan_is_arguments:
                return definition.parameters.has(path)
            return hints.may_have(definition.plan, path, definition.namespace)

        where = "the plan" if is_action else "the arguments"
        limits = [DeclaredLimit(it, self.short_name, has, where) for it in several(options.get("limits"))]
        given = options.get("approvals")
        approvals: Any = given
        if callable(given):
            supplies = ["ctx", "plan", *({"origins"} - set(definition.parameters.names))]
            approvals = self._bind(given, "approvals", *supplies)
            named = {it.name.lstrip("_") for it in parameters_of(given, "approvals")}
            self.asks_for_origins = "origins" in named.intersection(supplies)
        return DeclaredTerms(approvals, limits, definition.parameters.names, is_action=is_action)

    def _set_trust(self, options: Options) -> None:
        self.is_untrusted = options.get("untrusted", False)
        self.may_be_untrusted = self.is_untrusted or self.shaper.has_untrusted_parts
        self.sends = options.get("sends")
        """None where the declaration does not say."""
        self.traced_parameters = traced_parameters(self._definition.parameters, options)
        self.asks_for_origins = False

    def _set_limits(self, options: Options) -> None:
        self.timeout = timeout_of(self.effect, options)
        self.retry = options.get("retry") or Retry()
        self.concurrency = options.get("concurrency")
        self.parallel = options.get("parallel", False)
        self.expires = options.get("expires") or EXPIRY
        window = options.get("retry_safe")
        self.retry_window: timedelta | None = RETRY_WINDOW if window is True else window or None
        self.after: tuple[str, ...] = ()  # The agent fills this in: it alone knows the other tools.
        self.transfers_to: str | None = None
        self.namesakes: dict[str, Likeness] = {}
        """By each agent that has a tool of this name, its own included. The worker fills this in."""

    def agents_where(self, likeness: Likeness) -> list[str]:
        return sorted(agent for agent, found in self.namesakes.items() if found is likeness)

    def _bind(self, fn: Function, role: str, *supplies: str, shared: bool = False) -> Call:
        parameters = self._definition.parameters
        # A function's own parameter called `args` keeps its name.
        taken = isinstance(parameters, TypedParameters) and "args" in parameters.names
        return bind_check(
            fn, role, parameters.names, supplies if taken else (*supplies, "args"), shared=shared
        )

    def _bind_checks(self, options: Options, agent_authorize: Function | None) -> None:
        authorize = authorizer(options, agent_authorize)
        self._authorize = self._bind(authorize, "authorize", "ctx", shared=authorize is agent_authorize)
        self._checks = [self._bind(check, "check", "ctx") for check in several(options.get("check"))]

    def _bind_recovery(self, options: Options) -> None:
        if "compensate" in self._definition.methods:
            raise DefinitionError(
                "it has a compensate method, which would never run: only writes with parallel=True are "
                "undone; remove or rename the method, or declare a write"
            )
        plan = ("plan",) if self.effect == "action" else ()
        self._reconcile = self._hook("reconcile", options.get("reconcile"), *plan)
        self._on_settled = self._hook("on_settled", options.get("on_settled"), *plan, "outcome")
        self._compensate = self._hook("compensate", options.get("compensate"), "result")
        self.can_reconcile = self._reconcile is not None
        self.has_on_settled = self._on_settled is not None
        undo = parameters_of(self._compensate.fn, "compensate") if self._compensate else []
        self.compensate_takes_result = any(it.name.lstrip("_") == "result" for it in undo)
        self.result_type = ResultType(self.result_annotation, self._definition.namespace, self.view)

    def _hook(self, role: str, option: Function | None, *supplies: str) -> Call | None:
        if option is not None and role in self._definition.methods:
            raise DefinitionError(f"it has both a {role} method and {role}=; keep one")
        hook = self._definition.methods.get(role, option)
        return None if hook is None else self._bind(hook, role, "ctx", *supplies)

    def _key(self, role: str, given: str | Function | None, spell: Callable[[Json], str]) -> _Key:
        if given is None:
            return lambda ctx, arguments: None
        if not isinstance(given, str):
            return self._computed_key(role, given)
        template, parameters = Template(given, role), self._definition.parameters
        for slot in template.slots:
            if slot.spec:
                raise DefinitionError(
                    f"{role} formats `{slot}`, which could merge two values; drop the format"
                )
            if not (parameters.has(slot.path) or is_of_context(slot)):
                raise DefinitionError(
                    f"{role} names `{slot}`, which is not an argument; the arguments are: "
                    f"{', '.join(parameters.names) or 'none'}; of ctx it may name: "
                    f"{', '.join(CONTEXT_FIELDS)}, principal.attributes.NAME"
                )
        of_context = {slot for slot in template.slots if not parameters.has(slot.path)}

        def fill(slot: Slot, ctx: Context, arguments: Arguments) -> str:
            if slot not in of_context:
                return spell(follow(arguments.canonical, slot.path))
            if (value := follow(ctx, slot.path[1:])) is None:  # All who lack it would share one key.
                raise DefinitionError(f"{self.name}: {role} names `{slot}`, which this principal lacks")
            return spell(value)

        return lambda ctx, arguments: template.render(lambda slot: fill(slot, ctx, arguments))

    def _computed_key(self, role: str, fn: Function) -> _Key:
        call = self._bind(fn, role, "ctx")
        if inspect.iscoroutinefunction(fn):
            raise DefinitionError(f"{role} is async; use a template or a plain function of the arguments")

        def compute(ctx: Context, arguments: Arguments) -> Any:
            with no_exit(fn):
                key = call.bound(arguments.values, ctx=ctx)()
            names = several(key) if role == "resource" else () if key is None else (key,)
            optional = role == "intent" or self.effect != "action"
            if all(isinstance(it, str) and it for it in names) and (names or optional):
                return key
            raise DefinitionError(f"{self.name}: {role} returned {type(key).__name__}; return non-empty text")

        return compute

    def parse(self, raw: Json) -> Arguments:
        """Raises `InvalidArguments`, with a message from which the model can correct the call."""
        arguments = self._definition.parameters.parse(raw)
        if self.effect != "read" and (refusal := argument_errors.refusal(placeholders(raw, self._choices))):
            raise refusal
        return arguments

    def restore(self, raw: Json) -> Arguments:
        """Those of a write that has been made. A mask in them must not keep it from being settled."""
        return self._definition.parameters.parse(raw)

    def resources(self, ctx: Context, arguments: Arguments) -> list[str]:
        names = list(dict.fromkeys(name for key in self._resources for name in several(key(ctx, arguments))))
        if len(names) > MAX_RESOURCES:
            why = f"One call may change at most {MAX_RESOURCES} things. Make several smaller calls."
            raise Rejected("TOO_MANY_RESOURCES", why)
        return names

    def intent(self, ctx: Context, arguments: Arguments) -> str | None:
        key: str | None = self._intent(ctx, arguments)
        return key

    async def authorize(self, ctx: Context, arguments: Arguments) -> bool:
        verdict = await self._authorize(arguments.values, ctx=ctx)
        if verdict is True or not verdict:
            return verdict is True
        raise DefinitionError(
            f"{self.name}: authorize ({label(self._authorize.fn)}) returned a {type(verdict).__name__}; "
            "return True to allow the call, and False to deny it"
        )

    async def check(self, ctx: Context, arguments: Arguments) -> None:
        for check in self._checks:
            verdict = await check(arguments.values, ctx=ctx)
            if verdict is None or verdict is True:
                continue
            if not verdict:
                raise Rejected("CHECK_FAILED", "A business rule does not allow this call.")
            # A returned complaint must not count as a pass.
            raise DefinitionError(
                f"{self.name}: the check {label(check.fn)} returned a {type(verdict).__name__}; "
                "return True or None to pass, and raise Rejected to refuse"
            )

    async def run(self, ctx: Context, arguments: Arguments) -> object:
        if self.effect == "action":
            raise TypeError(f"{self.name} is an action; prepare it, then commit")
        if self.effect == "read":
            return await self._definition.body(arguments.values, ctx=ctx)
        return await _carry_out(self._definition.body, arguments.values, ctx=ctx)

    async def prepare(self, ctx: Context, arguments: Arguments) -> Plan:
        if self.effect != "action":
            raise TypeError(f"{self.name} is a {self.effect} and has no plan")
        return await self._planner.keep(await self._definition.body(arguments.values, ctx=ctx), ctx.principal)

    async def describe(self, arguments: Arguments) -> Plan:
        """What the card of a write or a read shows: its arguments."""
        with keeping_amounts():
            shown = self._definition.parameters.shown(arguments)
        title = self.name.replace("_", " ").capitalize()
        plan = await Planner(title, None, {}, None, lambda _: True).keep(shown)
        return Plan(None, arguments.digest, plan.shown, plan.summary)

    async def terms(self, ctx: Context, arguments: Arguments, stored: Json) -> Terms:
        """From the plan as it is stored, which is what would be committed."""
        plan = self.restore_plan(stored) if self.declared_terms.are_declared else None
        terms = await self.declared_terms.of(ctx, arguments, plan)
        if not terms.may_involve_staff:
            return terms
        with keeping_amounts():
            return terms.model_copy(update={"arguments": self._definition.parameters.shown(arguments)})

    def edited(self, raw: JsonObject, edit: JsonObject) -> JsonObject:
        return raw | {self._definition.parameters.as_sent(name): value for name, value in edit.items()}

    async def commit(self, ctx: Context, stored: Json) -> object:
        if self._definition.commit is None:
            raise TypeError(f"{self.name} is a {self.effect} and has no commit")
        return await _carry_out(self._definition.commit, {}, ctx=ctx, plan=self._planner.restore(stored))

    async def reconcile(self, ctx: Context, arguments: Arguments, stored: Json | None) -> object | None:
        """The result of a write that is found to have landed. None proves nothing."""
        if self._reconcile is None:
            return None
        found = await _carry_out(self._reconcile, arguments.values, ctx=ctx, plan=self.restore_plan(stored))
        return None if found is False else found  # "Not found" must never be recorded as a receipt.

    async def on_settled(self, ctx: Context, arguments: Arguments, stored: Json, outcome: Outcome) -> None:
        if self._on_settled:
            plan = self.restore_plan(stored)
            await _carry_out(self._on_settled, arguments.values, ctx=ctx, plan=plan, outcome=outcome)

    async def compensate(self, ctx: Context, arguments: Arguments, result: Any) -> object:
        if self._compensate is None:
            raise TypeError(f"{self.name} has no compensation")
        return await _carry_out(self._compensate, arguments.values, ctx=ctx, result=result)

    def receipt_for(
        self, data: Json, raw: Json, plan: tuple[Json, Json] | None, principal: Principal
    ) -> str | None:
        """`raw` has the call's arguments, and `plan` an action's plan as stored and as shown."""

        def requested() -> Requested:
            if plan and self.effect == "action":
                return Requested(self.restore_plan(plan[0]), plan[1])
            with keeping_amounts():
                arguments = self.restore(raw)
                return Requested(arguments.values, self._definition.parameters.shown(arguments))

        return self.receipt.text(data, requested, principal) if self.receipt else None

    def restore_plan(self, stored: Json) -> Any:
        return self._planner.restore(stored) if self.effect == "action" else None


async def _carry_out(call: Call, values: dict[str, Any], **supplies: Any) -> Any:
    return await run_to_the_end(call.fn, await call(values, **supplies))
