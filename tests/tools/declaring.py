"""Short ways to declare one tool."""

import pytest

from surecall import Context, Principal
from surecall.api.errors import InvalidArguments
from surecall.tools import Agent, anyone

CTX = Context(Principal(tenant="acme", user="u1"))


def new_agent(**settings):
    return Agent("support", **{"instructions": "Help.", "authorize": anyone, **settings})


def declare(target, effect="read", **options):
    agent = new_agent()
    getattr(agent, effect)(**options)(target)
    (tool,) = agent.tools.values()
    return tool


def taking(annotation):
    def probe(value: annotation) -> None:
        """Take one value."""

    return declare(probe)


def from_schema(schema, **options):
    defaults = {"name": "probe", "description": "Probe.", "effect": "read", "handler": lambda ctx, args: args}
    return new_agent().add_tool(parameters=schema, **(defaults | options))


def with_property(schema, **root):
    return from_schema({"type": "object", "properties": {"value": schema}, **root})


def refusal(tool, raw):
    with pytest.raises(InvalidArguments) as caught:
        tool.parse(raw)
    return caught.value
