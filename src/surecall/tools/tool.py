"""One declared tool: its contract, and the ways in which the executor calls it."""

import inspect
import json
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from pydantic import ValidationError

from surecall.core.context import Context
from surecall.core.errors import DefinitionError, Rejected
from surecall.core.model import Json, JsonObject
from surecall.core.results import Effect
from surecall.tools import hints, problems
from surecall.tools.arguments import Arguments, placeholders
from surecall.tools.calling import Call, anyone, bind_check
from surecall.tools.forms import as_text, digest, dumps
from surecall.tools.invocation import Function, label, no_exit
from surecall.tools.options import (
    EXPIRY,
    RETRY_WINDOW,
    Options,
    Retry,
    authorizer,
    check_options,
    several,
    timeout_of,
)
from surecall.tools.parameters import TypedParameters
from surecall.tools.plans import Plan, Planner
from surecall.tools.shaping import Shaper
from surecall.tools.sources import Source
from surecall.tools.templates import Template, follow

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.:-]{0,63}")
_EFFECT_NOTES = {
    "read": "This tool only reads; it changes nothing.",
    "write": "This tool writes: it changes data as soon as it is called.",
    "action": "This tool only prepares the action; nothing happens until the user confirms it.",
}

_Key = Callable[[Context | None, Arguments], str | None]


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
        source: Source,
        options: Options,
        agent_authorize: Function | None = None,
    ) -> None:
        check_options(effect, options)
        self.effect = effect
        self.name, self.short_name = names_of(name, effect)
        description = source.description if description is None else description
        if not isinstance(description, str) or not description.strip():
            raise DefinitionError("the model needs to know what it does; add a docstring or description=")
        self.description = description.strip()
        self.parameters: JsonObject = source.parameters.declared
        self.result_annotation = source.result
        self.plan_annotation = source.plan
        self.view = options.get("view")
        self.shaper = Shaper(source.result, self.view)
        self._source = source
        self._set_limits(options)
        self._bind_checks(options, agent_authorize)
        self._bind_recovery(options)
        self._resource = self._key("resource", options.get("resource"), as_text)
        # Braces around JSON keep ("a:b", "c") apart from ("a", "b:c"), and (1, 23) from (12, 3).
        self._intent = self._key("intent", options.get("intent"), lambda value: f"{{{dumps(value)}}}")
        summary = options.get("summary")
        if effect == "action":
            title = self.short_name.replace("_", " ").capitalize()
            has = source.parameters.has if source.plan_is_arguments else None
            self._planner = Planner(title, source.plan, source.namespace, summary, has)
        self.version = self._version(summary if isinstance(summary, str) else None)
        self.declaration: JsonObject = {
            "name": self.name,
            "description": f"{self.description}\n\n{_EFFECT_NOTES[effect]} Schema version {self.version}.",
            "parametersJsonSchema": self.parameters,
        }

    def __repr__(self) -> str:
        return f"<Tool {self.name} ({self.effect}, version {self.version})>"

    def _version(self, summary: str | None) -> str:
        shapes = (
            self.result_annotation,
            self.plan_annotation,
            self.view if inspect.isclass(self.view) else None,
        )
        contracts = [hints.contract_of(shape, self._source.namespace) for shape in shapes]
        parts = [self.name, self.effect, self.description, self.parameters, contracts, summary]
        return digest([*parts, self._source.origin] if self._source.origin else parts)[:12]

    def _set_limits(self, options: Options) -> None:
        self.timeout = timeout_of(self.effect, options)
        self.retry = options.get("retry") or Retry()
        self.concurrency = options.get("concurrency")
        self.parallel = options.get("parallel", False)
        self.expires = options.get("expires") or EXPIRY
        window = options.get("retry_safe")
        self.retry_window: timedelta | None = RETRY_WINDOW if window is True else window or None
        self.after: tuple[str, ...] = ()  # The agent fills this in: it alone knows the other tools.

    def _bind(self, fn: Function, role: str, *supplies: str, shared: bool = False) -> Call:
        parameters = self._source.parameters
        # A function's own parameter called `args` keeps its name.
        taken = isinstance(parameters, TypedParameters) and "args" in parameters.names
        return bind_check(
            fn, role, parameters.names, supplies if taken else (*supplies, "args"), shared=shared
        )

    def _bind_checks(self, options: Options, agent_authorize: Function | None) -> None:
        authorize = authorizer(options, agent_authorize)
        self.open_to_anyone = authorize is anyone
        self._authorize = self._bind(authorize, "authorize", "ctx", shared=authorize is agent_authorize)
        self._checks = [self._bind(check, "check", "ctx") for check in several(options.get("check"))]

    def _bind_recovery(self, options: Options) -> None:
        reconcile, compensate = options.get("reconcile"), options.get("compensate")
        if reconcile is not None and "reconcile" in self._source.methods:
            raise DefinitionError("it has both a reconcile method and reconcile=; keep one")
        reconcile = self._source.methods.get("reconcile", reconcile)
        supplies = ("ctx", "plan") if self.effect == "action" else ("ctx",)
        self.can_reconcile = reconcile is not None
        self._reconcile = None if reconcile is None else self._bind(reconcile, "reconcile", *supplies)
        self._compensate = (
            None if compensate is None else self._bind(compensate, "compensate", "ctx", "result")
        )
        self._result_adapter = None
        if compensate is not None and self.result_annotation is not None:
            self._result_adapter = hints.adapter_for(
                self.result_annotation, self._source.namespace, "the result, which compensate receives,"
            )

    def _key(self, role: str, given: str | Function | None, spell: Callable[[Json], str]) -> _Key:
        if given is None:
            return lambda ctx, arguments: None
        if not isinstance(given, str):
            return self._computed_key(role, given)
        template = Template(given, role)
        for slot in template.slots:
            if slot.spec:
                raise DefinitionError(
                    f"{role} formats `{slot}`, which could merge two values; drop the format"
                )
            if not self._source.parameters.has(slot.path):
                names = ", ".join(self._source.parameters.names) or "none"
                raise DefinitionError(
                    f"{role} names `{slot}`, which is not an argument; the arguments are: {names}"
                )
        return lambda ctx, arguments: template.render(
            lambda slot: spell(follow(arguments.canonical, slot.path))
        )

    def _computed_key(self, role: str, fn: Function) -> _Key:
        call = self._bind(fn, role, "ctx") if role == "intent" else self._bind(fn, role)
        if inspect.iscoroutinefunction(fn):
            raise DefinitionError(f"{role} is async; use a template or a plain function of the arguments")

        def compute(ctx: Context | None, arguments: Arguments) -> str | None:
            with no_exit(fn):
                key = call.bound(arguments.values, ctx=ctx)()
            optional = role == "intent" or self.effect != "action"
            if (isinstance(key, str) and key) or (key is None and optional):
                return key
            raise DefinitionError(f"{self.name}: {role} returned {type(key).__name__}; return non-empty text")

        return compute

    def parse(self, raw: Json) -> Arguments:
        """Raises `InvalidArguments`, with a message from which the model can correct the call."""
        arguments = self._source.parameters.parse(raw)
        if self.effect != "read" and (refusal := problems.refusal(placeholders(raw))):
            raise refusal
        return arguments

    def resource(self, arguments: Arguments) -> str | None:
        return self._resource(None, arguments)

    def intent(self, ctx: Context, arguments: Arguments) -> str | None:
        return self._intent(ctx, arguments)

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
        return await self._source.body(arguments.values, ctx=ctx)

    async def prepare(self, ctx: Context, arguments: Arguments) -> Plan:
        if self.effect != "action":
            raise TypeError(f"{self.name} is a {self.effect} and has no plan")
        return await self._planner.keep(await self._source.body(arguments.values, ctx=ctx))

    async def commit(self, ctx: Context, stored: Json) -> object:
        if self._source.commit is None:
            raise TypeError(f"{self.name} is a {self.effect} and has no commit")
        return await self._source.commit({}, ctx=ctx, plan=self._planner.restore(stored))

    async def reconcile(self, ctx: Context, arguments: Arguments, stored: Json | None) -> object | None:
        """The result of a write that is found to have landed. None proves nothing."""
        if self._reconcile is None:
            return None
        plan = self._planner.restore(stored) if self.effect == "action" else None
        found: object = await self._reconcile(arguments.values, ctx=ctx, plan=plan)
        return None if found is False else found  # "Not found" must never be recorded as a receipt.

    async def compensate(self, ctx: Context, arguments: Arguments, result: Json) -> object:
        if self._compensate is None:
            raise TypeError(f"{self.name} has no compensation")
        return await self._compensate(arguments.values, ctx=ctx, result=self._typed_result(result))

    def _typed_result(self, result: Json) -> Any:
        if self._result_adapter is not None:
            # The write has happened: a result that breaks its own annotation must not prevent the undo.
            with suppress(ValidationError):
                return self._result_adapter.validate_json(json.dumps(result), by_name=True, by_alias=True)
        return result
