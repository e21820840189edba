"""Pydantic AI with its `TemporalDurability` capability, its deferred tools for approval, and its search."""

# The peer is installed in its own environment only.
# mypy: disable-error-code="import-not-found"

import os
from typing import Any

import uvloop
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelMessage, Tool
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, TemporalDurability
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider
from temporalio import activity, workflow

from benchmarks import retail, shop
from benchmarks.workers.common import (
    AGENT,
    CATALOGUE,
    MODEL,
    PEER_WORKFLOW,
    RETAIL,
    serve_peer,
    serves,
    shop_reads,
    until_history_is_long,
)


def shop_tools() -> list[Any]:
    reads = [Tool(read, defer_loading=serves(CATALOGUE)) for read in shop_reads()]
    return [*reads, Tool(shop.refund, requires_approval=True)]


def retail_tools() -> list[Any]:
    backend = retail.Backend()

    def tool(name: str, description: str, schema: Any) -> Any:
        async def run(**args: Any) -> Any:
            try:
                return backend.run(str(activity.info().workflow_id), name, args)
            except retail.RecordedError as error:
                return {"error": str(error)}

        return Tool.from_schema(run, name=name, description=description, json_schema=schema)

    return [tool(each["name"], each["description"], each["parameters"]) for each in retail.tools()]


PROVIDER = GoogleProvider(api_key=os.environ["GEMINI_API_KEY"], base_url=os.environ["GOOGLE_GEMINI_BASE_URL"])
agent = Agent(
    GoogleModel(MODEL, provider=PROVIDER),
    name=AGENT,
    instructions=retail.policy() if serves(RETAIL) else shop.INSTRUCTIONS,
    tools=retail_tools() if serves(RETAIL) else shop_tools(),
    output_type=[str, DeferredToolRequests],
    capabilities=[TemporalDurability()],
)


@workflow.defn(name=PEER_WORKFLOW, sandboxed=False)
class Conversation:
    __pydantic_ai_agents__ = (agent,)

    @workflow.init
    def __init__(self, messages: list[ModelMessage]) -> None:
        self._messages = messages
        self._waiting: list[str] = []

    @workflow.run
    async def run(self, messages: list[ModelMessage]) -> None:
        await until_history_is_long(lambda: not self._waiting)
        workflow.continue_as_new(self._messages)

    @workflow.update
    async def send(self, text: str) -> str | None:
        """The answer, or None when a write waits for `confirm`."""
        return await self._go_on(user_prompt=text)

    @workflow.update
    async def confirm(self) -> str | None:
        approved, self._waiting = dict.fromkeys(self._waiting, True), []
        return await self._go_on(deferred_tool_results=DeferredToolResults(approvals=approved))

    async def _go_on(self, **news: Any) -> str | None:
        result = await agent.run(message_history=self._messages, **news)
        self._messages = result.all_messages()
        if isinstance(result.output, DeferredToolRequests):
            self._waiting = [call.tool_call_id for call in result.output.approvals]
            return None
        return str(result.output)


if __name__ == "__main__":
    uvloop.run(serve_peer(PydanticAIPlugin(), Conversation, []))
