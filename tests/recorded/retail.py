"""Recorded support conversations as an agent, a stand-in responder and a user who approves every card."""

import json
from collections import defaultdict
from dataclasses import dataclass, field

from surecall import Agent, Principal, Rejected, anyone
from surecall.testing import Call

RECORDED_ERROR = "RECORDED_ERROR"
_MARK = "\n\nRecording: "


def calls_of(conversation):
    return [call for turn in conversation["turns"] for step in turn["rounds"] for call in step["calls"]]


def output_of(call):
    """Records were kept as JSON text. A tool returns them as objects, so that shaping has its real work."""
    return json.loads(call["output"]) if call["output"].startswith(("{", "[")) else call["output"]


def principal_of(recording, copy=0):
    """Recordings share order IDs, so each gets a tenant. `copy` lets one run several times at once."""
    return Principal(tenant=f"{recording}/{copy}", user=recording)


@dataclass
class Retail:
    policy: str
    tools: list
    conversations: dict
    commits: defaultdict = field(default_factory=lambda: defaultdict(list))
    """By tenant: (call ID, tool, arguments) of each write that took effect, in order."""
    turn_now: dict = field(default_factory=dict)
    """By recording, where requests do not show it since they are compacted."""

    @classmethod
    def load(cls, folder):
        def read(name):
            return (folder / name).read_text(encoding="utf-8")

        conversations = map(json.loads, read("conversations.jsonl").rstrip("\n").split("\n"))
        return cls(read("policy.md"), json.loads(read("tools.json")), {it["id"]: it for it in conversations})

    @property
    def writes(self):
        return {tool["name"] for tool in self.tools if tool["kind"] == "WRITE"}

    def instructions(self, principal):
        # Some recordings open with the same words, so a request must say which one it belongs to.
        return f"{self.policy}{_MARK}{principal.user}"

    def agent(self, name="retail"):
        """Default limits, and every write a confirmed action."""
        agent = Agent(name, instructions=self.instructions, authorize=anyone)
        recorded = {
            (key, call["id"]): call for key, it in self.conversations.items() for call in calls_of(it)
        }
        for tool in self.tools:
            is_write = tool["kind"] == "WRITE"
            subject = "order_id" if "order_id" in tool["parameters"]["properties"] else "user_id"
            agent.add_tool(
                name=tool["name"],
                description=tool["description"],
                parameters=tool["parameters"],
                effect="action" if is_write else "read",
                handler=self._handler(tool["name"], is_write, recorded),
                **({"resource": f"{subject}:{{{subject}}}"} if is_write else {}),
            )
        return agent

    def _handler(self, name, is_write, recorded):
        async def handle(ctx, args):
            call = recorded[ctx.principal.user, ctx.call_id]
            if (name, args) != (call["name"], call["args"]):
                raise Rejected("NOT_AS_RECORDED", f"{name} got {args}")
            if "error" in call:
                raise Rejected(RECORDED_ERROR, call["error"])
            if is_write:
                self.commits[ctx.principal.tenant].append((ctx.call_id, name, args))
            return output_of(call)

        return handle

    def respond(self, request):
        """The recorded reply, found from the request. Asked again, it is the same."""
        recording = request.instructions.rpartition(_MARK)[2].partition("\n")[0]
        said = sum(it["role"] == "user" and "text" in it["parts"][0] for it in request.contents)
        step = self.conversations[recording]["turns"][self.turn_now.get(recording, said - 1)]["rounds"][
            request.round
        ]
        writes = self.writes
        calls = [
            Call(
                f"prepare_{call['name']}" if call["name"] in writes else call["name"],
                call["args"],
                id=call["id"],
                signature=call.get("signature", ""),
            )
            for call in step["calls"]
        ]
        return [step["text"], *calls] if step["text"] else calls

    async def replay(self, client, recording, *, agent="retail", copy=0, before_turn=None):
        """Say what the customer said, approve each card as it comes, and return how each turn ended."""
        chat = client.conversation(agent, recording, principal=principal_of(recording, copy))
        ended = []
        for number, recorded in enumerate(self.conversations[recording]["turns"]):
            if before_turn:
                before_turn(recording, number)
            turn = await chat.send(recorded["user"], message_id=f"m{number}")
            while turn.status == "awaiting_confirmation":
                turn = await chat.confirm(turn.confirmations[0].id)
            ended.append(turn)
        return ended
