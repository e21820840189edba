"""Pydantic AI with `TemporalDurability`. Each job and each turn is a workflow."""

# The peer is installed in its own environment only.
# mypy: disable-error-code="import-not-found"

import os
from typing import Any

import uvloop
from pydantic_ai import Agent, NativeOutput, RunContext, Tool
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, TemporalDurability
from pydantic_ai.models.google import GoogleModel
from pydantic_ai.providers.google import GoogleProvider
from temporalio import workflow

from benchmarks.agents import tasks
from benchmarks.workers.common import MODEL, PEER_WORKFLOW, serve_peer

PROVIDER = GoogleProvider(api_key=os.environ["GEMINI_API_KEY"], base_url=os.environ["GOOGLE_GEMINI_BASE_URL"])


def _agent(name: str, instructions: str, **options: Any) -> Any:
    model = GoogleModel(MODEL, provider=PROVIDER)
    return Agent(model, name=name, instructions=instructions, capabilities=[TemporalDurability()], **options)


async def ask_research(ctx: RunContext[None], request: str) -> str:
    return str((await AGENTS["research"].run(request, usage=ctx.usage)).output)


def _front(name: str, where: object) -> Any:
    """In an activity, the default, a crash would repeat all of the delegate's model calls."""
    tool = Tool(ask_research, description=tasks.ASK_RESEARCH, metadata={"temporal": where})
    return _agent(name, tasks.FRONT, tools=[tool])


AGENTS = {
    "triage": _agent("triage", tasks.TRIAGE, output_type=NativeOutput(tasks.Verdict)),
    "research": _agent("research", tasks.RESEARCH, tools=[tasks.look_up]),
    "front": _front("front", {"child_workflow": {}}),
    "front-inline": _front("front-inline", False),
}


@workflow.defn(name=PEER_WORKFLOW, sandboxed=False)
class Job:
    __pydantic_ai_agents__ = tuple(AGENTS.values())

    @workflow.run
    async def run(self, agent: str, text: str) -> Any:
        return (await AGENTS[agent].run(text)).output


if __name__ == "__main__":
    uvloop.run(serve_peer(PydanticAIPlugin(), Job, []))
