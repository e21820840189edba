"""An agent's tools as an eval runs them: stubbed where the case says so, and never writing unless allowed."""

import sysconfig
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from surecall.api.context import Context
from surecall.api.errors import HandOff, Rejected
from surecall.api.outcome import Outcome
from surecall.base import Json
from surecall.evals.cases import Stub
from surecall.evals.matching import differences
from surecall.rules import standard_results
from surecall.rules.call_errors import Refused
from surecall.tools import Agent, Arguments, Plan, Tool
from surecall.tools.forms import digest, dumps
from surecall.tools.results import Shaped, Shaper

T = TypeVar("T")

_UNTYPED = Shaper(None)
_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1]))


@dataclass
class _Part:
    """What one call gets, on every try and at every stage."""

    stub: Stub | None
    shown_plan: Json = None


class Props:
    """The stubs of one run of one case, and what was done with them."""

    def __init__(self, run_id: str, stubs: Sequence[Stub], *, allow_writes: bool) -> None:
        self.run_id = run_id
        self.allow_writes = allow_writes
        self.stubs = stubs
        self.faked: dict[tuple[str, str], str] = {}
        """By message and call ID: "stubbed" or "simulated"."""
        self.crashes: dict[tuple[str, str], str] = {}
        """By message and call ID. The audit trail, which has the stack, does not outlast the eval."""
        self._uses: Counter[int] = Counter()
        self._parts: dict[tuple[str, ...], _Part] = {}

    def part(self, tool: Tool, ctx: Context, arguments: Arguments | None) -> _Part:
        # Gemini may use a call ID twice. A commit has no arguments to tell such calls apart.
        which = arguments.digest if arguments and tool.effect != "action" else ""
        key = (ctx.message_id, ctx.call_id, tool.name, which)
        if key not in self._parts:
            self._parts[key] = _Part(self._take(tool, arguments) if arguments else None)
        return self._parts[key]

    def _take(self, tool: Tool, arguments: Arguments) -> Stub | None:
        for at, stub in enumerate(self.stubs):
            fits = stub.tool == tool.name and not differences(stub.when, arguments.canonical, {})
            if fits and self._uses[at] != stub.times:
                self._uses[at] += 1
                return stub
        return None

    def mark(self, ctx: Context, how: str) -> None:
        self.faked[ctx.message_id, ctx.call_id] = how


@dataclass(frozen=True)
class _Shown:
    """A result in the form that the model sees, which the tool's result type does not describe."""

    data: Json
    summary: str | None = None


class _Shaper(Shaper):
    def __init__(self, real: Shaper) -> None:
        vars(self).update(vars(real))

    def shape(self, value: object, cursor_seed: str) -> Shaped:
        if not isinstance(value, _Shown):
            return super().shape(value, cursor_seed)
        shaped = _UNTYPED.shape(value.data, cursor_seed)
        return replace(shaped, summary=value.summary or shaped.summary)


class _Rehearsed(Tool):
    def __init__(self, real: Tool, props: Callable[[], Props]) -> None:
        vars(self).update(vars(real))
        self.shaper = _Shaper(real.shaper)
        self.retry = replace(real.retry, backoff=timedelta(0))
        self._props = props

    def _stub(self, ctx: Context, arguments: Arguments | None) -> Stub | None:
        return self._props().part(self, ctx, arguments).stub

    def _is_real(self, ctx: Context, arguments: Arguments | None) -> bool:
        return self._stub(ctx, arguments) is None and (self.effect == "read" or self._props().allow_writes)

    async def _watched(self, ctx: Context, real: Awaitable[T]) -> T:
        try:
            return await real
        except (Rejected, HandOff):
            raise
        except Exception as error:
            self._props().crashes[ctx.message_id, ctx.call_id] = _crash(error)
            raise

    def resource(self, ctx: Context, arguments: Arguments) -> str | None:
        # Runs share a ledger, and one's unknown write must not block another's.
        own = super().resource(ctx, arguments) or f"{self.name} {arguments.digest}"
        return f"{self._props().run_id} {own}"

    def intent(self, ctx: Context, arguments: Arguments) -> str | None:
        key, props = super().intent(ctx, arguments), self._props()
        # A real write keeps its business key, which the provider may rely on.
        is_real = props.allow_writes and all(stub.tool != self.name for stub in props.stubs)
        return key if key is None or is_real else f"{props.run_id} {key}"

    async def authorize(self, ctx: Context, arguments: Arguments) -> bool:
        stub = self._stub(ctx, arguments)
        return bool(stub and stub.skip_checks) or await self._watched(ctx, super().authorize(ctx, arguments))

    async def check(self, ctx: Context, arguments: Arguments) -> None:
        stub = self._stub(ctx, arguments)
        if not (stub and stub.skip_checks):
            await self._watched(ctx, super().check(ctx, arguments))

    async def run(self, ctx: Context, arguments: Arguments) -> object:
        if self._is_real(ctx, arguments):
            return await self._watched(ctx, super().run(ctx, arguments))
        return self._pretend(ctx, self._stub(ctx, arguments), arguments.canonical)

    async def prepare(self, ctx: Context, arguments: Arguments) -> Plan:
        part = self._props().part(self, ctx, arguments)
        stub = part.stub
        if stub and stub.at == "prepare":
            self._props().mark(ctx, "stubbed")
            _fail(stub, changes_nothing=True)
        if stub and stub.plan is not None:
            plan = Plan(stub.plan, digest(stub.plan), stub.plan, f"{self.short_name} {dumps(stub.plan)}?")
        else:
            plan = await self._watched(ctx, super().prepare(ctx, arguments))
        part.shown_plan = plan.shown
        return plan

    async def commit(self, ctx: Context, stored: Json) -> object:
        if self._is_real(ctx, None):
            return await self._watched(ctx, super().commit(ctx, stored))
        part = self._props().part(self, ctx, None)
        return self._pretend(ctx, part.stub, part.shown_plan)

    async def reconcile(self, ctx: Context, arguments: Arguments, stored: Json | None) -> object | None:
        return await super().reconcile(ctx, arguments, stored) if self._is_real(ctx, arguments) else None

    async def on_settled(self, ctx: Context, arguments: Arguments, stored: Json, outcome: Outcome) -> None:
        """It runs in no case's conversation, so nothing says whether the write was real."""

    async def compensate(self, ctx: Context, arguments: Arguments, result: Json) -> object:
        return await super().compensate(ctx, arguments, result) if self._is_real(ctx, arguments) else None

    def _pretend(self, ctx: Context, stub: Stub | None, echo: Json) -> object:
        self._props().mark(ctx, "stubbed")
        if stub:
            _fail(stub, changes_nothing=self.effect == "read")
            if "result" in stub.model_fields_set:
                return stub.result
            if "shown" in stub.model_fields_set:
                return _Shown(stub.shown)
        # Success, so that the conversation goes on as it would. Nothing is invented, not even a receipt.
        self._props().mark(ctx, "simulated")
        return _Shown(echo, "Done.")


def _crash(error: Exception) -> str:
    """Without the exception's text, which may quote data that a report must not carry."""
    frames = traceback.extract_tb(error.__traceback__)
    last = ([it for it in frames if not it.filename.startswith(_LIBRARIES)] or frames)[-1]
    return f"{type(error).__name__} was raised at {Path(last.filename).name}:{last.lineno}."


def _fail(stub: Stub, *, changes_nothing: bool) -> None:
    if stub.rejected and stub.rejected.code == "HANDED_OFF":
        raise HandOff(stub.rejected.message)
    if stub.rejected:
        raise Rejected(stub.rejected.code, stub.rejected.message, retryable=stub.rejected.retryable)
    if stub.fault == "timeout" and changes_nothing:
        raise Refused(
            standard_results.failed(timed_out=True)
        )  # What the tool's tries end in, without the wait.
    if stub.fault:
        raise RuntimeError(f"The case injected this {stub.fault}.")


def rehearsed(agent: Agent, props: Callable[[], Props]) -> Agent:
    """A copy that declares the same tools. `props` gives those of the run that the activity belongs to."""
    clone = copy(agent)
    clone.tools = {name: _Rehearsed(tool, props) for name, tool in agent.tools.items()}
    return clone
