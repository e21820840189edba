"""The one door through which a worker reaches a tool's code."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from surecall.api.context import Context
from surecall.api.outcome import Outcome
from surecall.base_models import Json
from surecall.rules.limits import Terms
from surecall.tools.arguments import Arguments
from surecall.tools.options import Retry
from surecall.tools.plans import Plan
from surecall.tools.tool import Tool


class ToolRunner(Protocol):
    """Each method does as the tool declares. Evals and injected crashes override some of them.

    A result that is a `Shaped` already goes to the model as it is.
    """

    def resources(self, tool: Tool, ctx: Context, arguments: Arguments) -> list[str]:
        return tool.resources(ctx, arguments)

    def intent(self, tool: Tool, ctx: Context, arguments: Arguments) -> str | None:
        return tool.intent(ctx, arguments)

    def delay(self, retry: Retry, tries: int) -> float:
        return retry.delay(tries)

    async def authorize(self, tool: Tool, ctx: Context, arguments: Arguments) -> bool:
        return await tool.authorize(ctx, arguments)

    async def check(self, tool: Tool, ctx: Context, arguments: Arguments) -> None:
        await tool.check(ctx, arguments)

    async def run(self, tool: Tool, ctx: Context, arguments: Arguments) -> object:
        return await tool.run(ctx, arguments)

    async def prepare(self, tool: Tool, ctx: Context, arguments: Arguments) -> Plan:
        return await tool.prepare(ctx, arguments)

    async def terms(self, tool: Tool, ctx: Context, arguments: Arguments, plan: Json) -> Terms:
        return await tool.terms(ctx, arguments, plan)

    async def commit(self, tool: Tool, ctx: Context, plan: Json) -> object:
        return await tool.commit(ctx, plan)

    async def step(
        self, tool: Tool, ctx: Context, name: str, call: Callable[[Context], Awaitable[object]]
    ) -> object:
        """The undo of the step "hold" has the name "Undo hold"."""
        return await call(ctx)

    async def reconcile(self, tool: Tool, ctx: Context, arguments: Arguments, plan: Json) -> object:
        return await tool.reconcile(ctx, arguments, plan)

    async def compensate(self, tool: Tool, ctx: Context, arguments: Arguments, result: object) -> object:
        return await tool.compensate(ctx, arguments, result)

    async def on_settled(
        self, tool: Tool, ctx: Context, arguments: Arguments, plan: Json, outcome: Outcome
    ) -> None:
        await tool.on_settled(ctx, arguments, plan, outcome)


class DirectRunner(ToolRunner):
    """What a worker uses unless it is given another."""
