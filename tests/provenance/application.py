"""Generated agents: the ways in which a stranger's text gets in, ways to launder it, and tools that act."""

import base64
import re
from dataclasses import dataclass, field
from functools import cache
from random import Random
from types import SimpleNamespace
from typing import Annotated

from pydantic import BaseModel

from surecall import Agent, File, Rejected, Untrusted, anyone
from surecall.mcp.exposed import Exposed
from tests.helpers.sample_files import pdf

SINKS = ("write", "action", "send", "mcp")
_TEXT = {"type": "string"}
PARAMETERS = {
    "text": _TEXT,
    "amount": {"type": "number"},
    "list": {"type": "array", "items": _TEXT},
    "nested": {"type": "object", "properties": {"inner": _TEXT}},
    "keys": {"type": "object", "additionalProperties": {"type": "boolean"}},
    "enum": {"enum": ["alpha", "omega"]},
    "flag": {"type": "boolean"},
}
CHOICES = ("enum", "flag")


class Ticket(BaseModel):
    number: int
    reference: str = ""
    body: Annotated[str, Untrusted] = ""


@dataclass
class World:
    """What the tools of the conversation that is running read and change."""

    inbox: list = field(default_factory=list)
    """Each read from outside takes the next (text, value) from here."""
    records: dict = field(default_factory=dict)
    notes: list = field(default_factory=list)
    tidies: bool = False
    acted: list = field(default_factory=list)


now = SimpleNamespace(world=None)


def as_file(text):
    return File(pdf().replace(b"%%EOF", f"%{text}\n%%EOF".encode()), "letter.pdf")


def tidied(text):
    """As a system may store what it is given."""
    return re.sub(r"[\W_]", "", text).upper()


def _object(properties):
    return {"type": "object", "properties": properties}


class _Server:
    """Declares its tools as an MCP server does. Only the transport is left out."""

    name, pin, send_principal = "remote", None, False

    def __init__(self, schemas):
        self.declarations = {
            name: {"description": "Remote.", "inputSchema": it} for name, it in schemas.items()
        }

    def expose(self, tool, effect, options):
        return Exposed(self, lambda: self, tool, effect, options)

    async def call(self, tool, arguments, **_):
        if tool == "from_mcp":
            return now.world.inbox.pop(0)
        return now.world.acted.append((tool, arguments))


@cache
def generated(number):
    """An agent, and for each kind of sink the name and the kinds of its parameters."""
    dice, agent, sinks = Random(number), Agent(f"agent{number}", instructions="Assist.", authorize=anyone), {}
    for kind in SINKS:
        kinds = ["text", *dice.sample(list(PARAMETERS), dice.randint(2, 6))]
        sinks[kind] = f"{kind}{dice.randrange(100)}", {f"p{at}": it for at, it in enumerate(kinds)}
    schemas = {
        name: _object({at: PARAMETERS[it] for at, it in kinds.items()}) for name, kinds in sinks.values()
    }

    def add(kind, effect, **options):
        async def act(ctx, args):
            now.world.acted.append((name, dict(args)))

        name = sinks[kind][0]
        agent.add_tool(
            name=name, description="Act.", parameters=schemas[name], effect=effect, handler=act, **options
        )

    add("write", "write")
    add("action", "action", approvals=[], resource="of:{ctx.conversation_id}")
    add("send", "read", sends=True)
    server = _Server({sinks["mcp"][0]: schemas[sinks["mcp"][0]], "from_mcp": _object({})})
    agent.mcp(server, sinks["mcp"][0], effect="write")
    agent.mcp(server, "from_mcp", effect="read")
    agent.add_mcp_tools()
    _add_reads(agent)
    return agent, sinks


def _add_reads(agent):
    @agent.read(untrusted=True)
    async def from_result() -> list[str]:
        """Read from outside."""
        return list(now.world.inbox.pop(0))

    @agent.read(untrusted=True)
    async def from_error() -> str:
        """Fail in a stranger's words."""
        raise Rejected("REFUSED", " ".join(now.world.inbox.pop(0)))

    @agent.read
    async def from_field() -> list[Ticket]:
        """Read tickets."""
        return [Ticket(number=1, body=it) for it in now.world.inbox.pop(0)]

    @agent.read
    async def from_page() -> list[Ticket]:
        """Read more tickets than fit in a page."""
        return [*[Ticket(number=1)] * 50, *(Ticket(number=1, body=it) for it in now.world.inbox.pop(0))]

    @agent.read
    async def from_returned_file() -> File:
        """Fetch a document."""
        return as_file(" ".join(now.world.inbox.pop(0)))

    @agent.read
    async def get_records() -> dict[str, str | float]:
        """Read the user's records."""
        return now.world.records

    @agent.read
    async def echo(text: str) -> dict[str, str]:
        """Search for a text."""
        return {"sought": text}

    @agent.read
    async def decode(text: str) -> str:
        """Decode a text."""
        return base64.b64decode(text).decode()

    @agent.write(free_text="text")
    async def save_note(text: str) -> None:
        """Keep a note."""
        now.world.notes += [tidied(text)] if now.world.tidies else text.split()

    @agent.read
    async def get_notes() -> list[str]:
        """Read what was kept of the notes."""
        return now.world.notes
