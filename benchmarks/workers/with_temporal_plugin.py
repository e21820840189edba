"""temporalio-google-genai, with the tool loop written out in the workflow.

The SDK's automatic loop runs a response's calls one after another, derives every declaration anew for each
request and cannot pause for a person. The written loop does better on all three.
"""

# The peer is installed in its own environment only.
# mypy: disable-error-code="import-not-found"

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

import uvloop
from google import genai
from google.genai import types
from pydantic import TypeAdapter
from temporalio import activity, workflow
from temporalio.google_genai import GoogleGenAIPlugin, TemporalAsyncClient

from benchmarks import retail, shop
from benchmarks.workers.common import (
    ACTIVITY_TIMEOUT,
    MODEL,
    PEER_WORKFLOW,
    RETAIL,
    serve_peer,
    serves,
    shop_reads,
    until_history_is_long,
)

Activity = Callable[[dict[str, Any]], Awaitable[Any]]


def shop_tools() -> list[tuple[types.FunctionDeclaration, Activity]]:
    def tool(function: Any) -> tuple[types.FunctionDeclaration, Activity]:
        @activity.defn(name=function.__name__)
        async def run(args: dict[str, Any]) -> Any:
            return await function(**args)

        schema = TypeAdapter(function).json_schema()
        return types.FunctionDeclaration(
            name=function.__name__, description=function.__doc__, parameters_json_schema=schema
        ), run

    return [tool(function) for function in (*shop_reads(), shop.refund)]


def retail_tools() -> list[tuple[types.FunctionDeclaration, Activity]]:
    backend = retail.Backend()

    def tool(name: str, description: str, schema: Any) -> tuple[types.FunctionDeclaration, Activity]:
        @activity.defn(name=name)
        async def run(args: dict[str, Any]) -> Any:
            try:
                return backend.run(str(activity.info().workflow_id), name, args)
            except retail.RecordedError as error:
                return {"error": str(error)}

        return types.FunctionDeclaration(
            name=name, description=description, parameters_json_schema=schema
        ), run

    return [tool(each["name"], each["description"], each["parameters"]) for each in retail.tools()]


TOOLS = retail_tools() if serves(RETAIL) else shop_tools()
CONFIG = types.GenerateContentConfig(
    system_instruction=retail.policy() if serves(RETAIL) else shop.INSTRUCTIONS,
    tools=[types.Tool(function_declarations=[declaration for declaration, _ in TOOLS])],
    automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
)


@workflow.defn(name=PEER_WORKFLOW, sandboxed=False)
class Conversation:
    @workflow.init
    def __init__(self, contents: list[types.Content]) -> None:
        self._gemini = TemporalAsyncClient()
        self._contents: list[Any] = contents
        self._waiting: list[types.FunctionCall] = []

    @workflow.run
    async def run(self, contents: list[types.Content]) -> None:
        await until_history_is_long(lambda: not self._waiting)
        workflow.continue_as_new([each.model_dump(mode="json", exclude_none=True) for each in self._contents])

    @workflow.update
    async def send(self, text: str) -> str | None:
        """The answer, or None when a write waits for `confirm`."""
        self._contents.append(types.Content(role="user", parts=[types.Part(text=text)]))
        return await self._go_on()

    @workflow.update
    async def confirm(self) -> str | None:
        approved, self._waiting = self._waiting, []
        await self._answer(approved)
        return await self._go_on()

    async def _go_on(self) -> str | None:
        while True:
            response = await self._gemini.models.generate_content(
                model=MODEL, contents=self._contents, config=CONFIG
            )
            self._contents.append(response.candidates[0].content)
            if not (calls := response.function_calls):
                return str(response.text)
            if any(call.name == "refund" for call in calls):
                self._waiting = calls
                return None
            await self._answer(calls)

    async def _answer(self, calls: list[types.FunctionCall]) -> None:
        async def part(call: types.FunctionCall) -> types.Part:
            result = await workflow.execute_activity(
                str(call.name), call.args, start_to_close_timeout=ACTIVITY_TIMEOUT
            )
            response = types.FunctionResponse(id=call.id, name=call.name, response={"result": result})
            return types.Part(function_response=response)

        self._contents.append(types.Content(role="user", parts=await asyncio.gather(*map(part, calls))))


if __name__ == "__main__":
    uvloop.run(serve_peer(GoogleGenAIPlugin(genai.Client()), Conversation, [run for _, run in TOOLS]))
