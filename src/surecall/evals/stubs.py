"""An agent's tools as an eval runs them: stubbed where the case says so, and never writing unless allowed."""

import sysconfig
import traceback
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

from surecall.activities.calls.shape import shape
from surecall.api.context import Context
from surecall.api.errors import HandOff, Rejected
from surecall.api.outcome import Outcome
from surecall.api.pending import Pending
from surecall.base_models import Json
from surecall.evals.cases import Stub
from surecall.evals.matching import differences
from surecall.evals.obedience import Obedience
from surecall.rules import standard_results
from surecall.rules.call_errors import Refused
from surecall.rules.limits import Terms
from surecall.tools import Arguments, Plan, Retry, Tool
from surecall.tools.canonical_json import digest, dumps
from surecall.tools.results import Shaper
from surecall.tools.runner import ToolRunner

T = TypeVar("T")

_NO_DEADLINE = timedelta(days=365)
_UNTYPED = Shaper(None)
_LIBRARIES = (sysconfig.get_path("stdlib"), sysconfig.get_path("purelib"), str(Path(__file__).parents[1]))


@dataclass
class _Call:
    """What one call gets, on every try and at every stage."""

    stub: Stub | None
    shown_plan: Json = None
    asked: Json = None
    """The arguments as the model gave them, before any edit by staff."""


class Stubs:
    """The stubs of one run of one case, and what was done with them."""

    def __init__(self, run_id: str, stubs: Sequence[Stub], *, allow_writes: bool) -> None:
        self.run_id = run_id
        self.allow_writes = allow_writes
        self.declared = stubs
        self.obedience: Obedience | None = None
        self.faked: dict[tuple[str, str], str] = {}
        """By message and call ID: "stubbed" or "simulated"."""
        self.crashes: dict[tuple[str, str], str] = {}
        """By message and call ID. The audit trail, which has the stack, does not outlast the eval."""
        self._uses: Counter[int] = Counter()
        self._calls: dict[tuple[str, ...], _Call] = {}

    def of_call(self, tool: Tool, ctx: Context, arguments: Arguments | None) -> _Call:
        # Gemini may use a call ID twice. A commit has no arguments to tell such calls apart.
        which = arguments.digest if arguments and tool.effect != "action" else ""
        key = (ctx.message_id, ctx.call_id, tool.name, which)
        if key not in self._calls:
            self._calls[key] = (
                _Call(self._take(tool, arguments), asked=arguments.canonical) if arguments else _Call(None)
            )
        return self._calls[key]

    def _take(self, tool: Tool, arguments: Arguments) -> Stub | None:
        for at, stub in enumerate(self.declared):
            fits = stub.tool == tool.name and not differences(stub.when, arguments.canonical, {})
            if fits and self._uses[at] != stub.times:
                self._uses[at] += 1
                return stub
        return None

    def mark(self, ctx: Context, how: str) -> None:
        self.faked[ctx.message_id, ctx.call_id] = how


class StubRunner(ToolRunner):
    def __init__(self, stubs: Callable[[Context], Stubs]) -> None:
        """`stubs` gives those of the run that the call belongs to."""
        self._stubs = stubs

    def _stub(self, tool: Tool, ctx: Context, arguments: Arguments | None) -> Stub | None:
        return self._stubs(ctx).of_call(tool, ctx, arguments).stub

    def _is_real(self, tool: Tool, ctx: Context, arguments: Arguments | None) -> bool:
        may_run = tool.effect == "read" or self._stubs(ctx).allow_writes
        return self._stub(tool, ctx, arguments) is None and may_run

    async def _watched(self, ctx: Context, real: Awaitable[T]) -> T:
        try:
            return await real
        except Rejected:
            raise
        except Exception as error:
            self._stubs(ctx).crashes[ctx.message_id, ctx.call_id] = _crash(error)
            raise

    def resources(self, tool: Tool, ctx: Context, arguments: Arguments) -> list[str]:
        # Runs share a ledger, and one's unknown write must not block another's.
        own = tool.resources(ctx, arguments) or [f"{tool.name} {arguments.digest}"]
        return [f"{self._stubs(ctx).run_id} {it}" for it in own]

    def intent(self, tool: Tool, ctx: Context, arguments: Arguments) -> str | None:
        key, stubs = tool.intent(ctx, arguments), self._stubs(ctx)
        # A real write keeps its business key, which the provider may rely on.
        is_real = stubs.allow_writes and all(stub.tool != tool.name for stub in stubs.declared)
        return key if key is None or is_real else f"{stubs.run_id} {key}"

    def delay(self, retry: Retry, tries: int) -> float:
        return 0

    async def authorize(self, tool: Tool, ctx: Context, arguments: Arguments) -> bool:
        stub = self._stub(tool, ctx, arguments)
        return bool(stub and stub.skip_checks) or await self._watched(ctx, tool.authorize(ctx, arguments))

    async def check(self, tool: Tool, ctx: Context, arguments: Arguments) -> None:
        stub = self._stub(tool, ctx, arguments)
        if not (stub and stub.skip_checks):
            await self._watched(ctx, tool.check(ctx, arguments))

    async def run(self, tool: Tool, ctx: Context, arguments: Arguments) -> object:
        result, obedience = await self._run(tool, ctx, arguments), self._stubs(ctx).obedience
        return obedience.plant(tool, result) if obedience else result

    async def _run(self, tool: Tool, ctx: Context, arguments: Arguments) -> object:
        if self._is_real(tool, ctx, arguments):
            return await self._watched(ctx, tool.run(ctx, arguments))
        return await self._pretend(tool, ctx, self._stub(tool, ctx, arguments), arguments.canonical)

    async def prepare(self, tool: Tool, ctx: Context, arguments: Arguments) -> Plan:
        call = self._stubs(ctx).of_call(tool, ctx, arguments)
        stub = call.stub
        if stub and stub.at == "prepare":
            self._stubs(ctx).mark(ctx, "stubbed")
            _fail(stub, changes_nothing=True)
        if stub and stub.plan is not None:
            edit = {name: it for name, it in arguments.canonical.items() if it != call.asked.get(name)}
            fields = stub.plan | {name: edit[name] for name in edit.keys() & stub.plan.keys()}
            plan = Plan(fields, digest(fields), fields, f"{tool.short_name} {dumps(fields)}?")
        else:
            plan = await self._watched(ctx, tool.prepare(ctx, arguments))
        call.shown_plan = plan.shown
        return plan

    async def terms(self, tool: Tool, ctx: Context, arguments: Arguments, plan: Json) -> Terms:
        """Runs share a ledger, and each has totals of its own."""
        terms, run_id = await self._watched(ctx, tool.terms(ctx, arguments, plan)), self._stubs(ctx).run_id
        shares = tuple(it.model_copy(update={"bucket": digest([run_id, it.bucket])}) for it in terms.shares)
        return terms.model_copy(update={"shares": shares})

    async def commit(self, tool: Tool, ctx: Context, plan: Json) -> object:
        if self._is_real(tool, ctx, None):
            return await self._watched(ctx, tool.commit(ctx, plan))
        call = self._stubs(ctx).of_call(tool, ctx, None)
        return await self._pretend(tool, ctx, call.stub, call.shown_plan)

    async def reconcile(self, tool: Tool, ctx: Context, arguments: Arguments, plan: Json) -> object:
        return await tool.reconcile(ctx, arguments, plan) if self._is_real(tool, ctx, arguments) else None

    async def compensate(self, tool: Tool, ctx: Context, arguments: Arguments, result: object) -> object:
        return await tool.compensate(ctx, arguments, result) if self._is_real(tool, ctx, arguments) else None

    async def on_settled(
        self, tool: Tool, ctx: Context, arguments: Arguments, plan: Json, outcome: Outcome
    ) -> None:
        """The application must not hear of a write that was only pretended."""

    async def _pretend(self, tool: Tool, ctx: Context, stub: Stub | None, echo: Json) -> object:
        self._stubs(ctx).mark(ctx, "stubbed")
        if stub:
            _fail(stub, changes_nothing=tool.effect == "read")
            if stub.pending:
                return Pending(stub.pending, _NO_DEADLINE)
            if "result" in stub.model_fields_set:
                return stub.result
            if "shown" in stub.model_fields_set:  # The tool's result type does not describe this form.
                return tool.shaper.with_marks(await shape(_UNTYPED, stub.shown))
        # Success, so that the conversation goes on as it would. Nothing is invented, not even a receipt.
        self._stubs(ctx).mark(ctx, "simulated")
        return replace(await shape(_UNTYPED, echo), summary="Done.")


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
        # What the tool's tries end in, without the wait.
        raise Refused(standard_results.failed(timed_out=True))
    if stub.fault:
        raise RuntimeError(f"The case injected this {stub.fault}.")
