"""A developer's first app, with no demo. Tests copy it into the folder that a command runs in."""

import time
from datetime import timedelta
from pathlib import Path

from surecall import Agent, Context, anyone

agent = Agent("own", instructions="Help.", authorize=anyone)


@agent.read
def whoami(ctx: Context) -> str:
    """Who is speaking."""
    return f"{ctx.principal.user} of {ctx.principal.tenant}"


@agent.read
def divide(a: int, b: int) -> float:
    """Divide."""
    return a / b


@agent.read(timeout=timedelta(minutes=5))
def slow() -> str:
    """Blocks its thread until a file appears."""
    Path("started").touch()
    while not Path("released").exists():
        time.sleep(0.05)
    return "released"


@agent.write
def post() -> str:
    """Takes longer than `dev` waits for a read."""
    Path("posting").touch()
    time.sleep(3)
    return "posted"


@agent.action(resource="door", summary="Open {door}?", expires=timedelta(seconds=3))
class Unlock:
    """Open a door."""

    def prepare(self, door: str) -> dict[str, str]:
        return {"door": door}

    def commit(self, plan: dict[str, str]) -> str:
        Path("opened").touch()
        return "open"
