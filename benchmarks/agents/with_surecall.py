"""Surecall with its defaults, or with `local_model_calls`."""

import os

import uvloop

from benchmarks.agents import tasks
from benchmarks.workers.common import LOCAL_MODEL_CALLS, until_stopped
from surecall import Agent, anyone
from surecall.worker import serving

is_local = bool(os.environ[LOCAL_MODEL_CALLS])
triage = Agent("triage", instructions=tasks.TRIAGE, output=tasks.Verdict)
research = Agent("research", instructions=tasks.RESEARCH, authorize=anyone, local_model_calls=is_local)
research.read(tasks.look_up)
front = Agent("front", instructions=tasks.FRONT, authorize=anyone, local_model_calls=is_local)
front.delegate(research, description=tasks.ASK_RESEARCH)


async def main() -> None:
    async with serving([triage, front]):
        await until_stopped()


if __name__ == "__main__":
    uvloop.run(main())
