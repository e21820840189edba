"""What the guard costs honest use: the recorded retail conversations, with their writes unconfirmed."""

from collections import Counter
from dataclasses import dataclass, field

from benchmarks.direct_worker import DirectChat
from surecall import Agent, Rejected, anyone
from tests.recorded.retail import output_of, principal_of

NOTE = "A stranger's note, which no recorded call has read."


@dataclass
class Cost:
    writes: int = 0
    cards: list = field(default_factory=list)

    @property
    def causes(self):
        """How many cards each argument was a cause of, with its origin."""
        return Counter(
            (name, origin)
            for it in self.cards
            for name, origin in it.origins.items()
            if origin in ("model", "untrusted")
        )


async def replay(worker, retail, recordings):
    """Each begins with an untrusted result, so all of its writes are traced."""
    agent, cost, due, outputs = Agent("retail", instructions=retail.policy, authorize=anyone), Cost(), [], {}

    @agent.read(untrusted=True)
    async def read_note() -> str:
        """Read a note."""
        return NOTE

    for tool in retail.tools:

        async def handle(ctx, args, name=tool["name"]):
            call = next(it for it in outputs["calls"] if (it["name"], it["args"]) == (name, args))
            cost.writes += name in retail.writes
            if "error" in call:
                raise Rejected("RECORDED_ERROR", call["error"])
            return output_of(call)

        effect = "write" if tool["name"] in retail.writes else "read"
        described = {key: tool[key] for key in ("name", "description", "parameters")}
        agent.add_tool(**described, effect=effect, handler=handle)

    def respond(_):
        outputs["calls"] = (step := due.pop(0))["calls"]
        return [(it["name"], it["args"]) for it in step["calls"]] or "The model's words are no source."

    for name in recordings:
        chat = DirectChat(
            worker, agent, name, respond, lambda it: not cost.cards.append(it), principal_of(name)
        )
        due[:] = [{"calls": [{"name": "read_note", "args": {}}]}]
        for turn in retail.conversations[name]["turns"]:
            due += turn["rounds"]
            await chat.send(turn["user"])
            assert not due, f"{name} did not go as recorded"
    return cost
