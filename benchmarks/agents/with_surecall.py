"""Surecall with its defaults."""

import uvloop

from benchmarks.agents import tasks
from benchmarks.workers.common import until_stopped
from surecall import Agent, anyone
from surecall.worker import serving

triage = Agent("triage", instructions=tasks.TRIAGE, output=tasks.Verdict)
research = Agent("research", instructions=tasks.RESEARCH, authorize=anyone)
research.read(tasks.look_up)
front = Agent("front", instructions=tasks.FRONT, authorize=anyone)
front.delegate(research, description=tasks.ASK_RESEARCH)


async def main() -> None:
    async with serving([triage, front]):
        await until_stopped()


if __name__ == "__main__":
    uvloop.run(main())
