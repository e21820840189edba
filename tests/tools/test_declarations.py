from __future__ import annotations

import functools
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field

from surecall import Budget, Context, DefinitionError, Mode, Principal
from surecall.tools import READ_MORE, Agent, Retry
from tests.tools.declaring import CTX, declare, from_schema, new_agent


class Node(BaseModel):
    title: str
    next: Node | None = Field(None, description="What follows.")


def lookup(order_id: str) -> str:
    """Look up an order."""
    return order_id


class Refund:
    """Refund an order."""

    def prepare(self, order_id: str) -> Node: ...
    def commit(self, plan: Node) -> str: ...


def test_a_declaration_comes_from_local_types_and_the_docstring():
    class Speed(StrEnum):
        FAST = "fast"

    @dataclass
    class Parcel:
        speed: Speed

    def ship(
        session: Context,
        parcel: Parcel,
        title: Annotated[str, Field(description="The label.", max_length=9)],
        fee: Annotated[Decimal, Field(ge=0)],
        day: date,
        kind: Literal["box"] = "box",
    ) -> None:
        """Ship a parcel.

        Args:
            parcel: What to ship.
        """

    tool = declare(ship, "write")
    assert tool.declaration["description"] == "Ship a parcel.\nWrites at once."
    assert tool.declaration["parametersJsonSchema"] == {
        "type": "object",
        "additionalProperties": False,
        "required": ["parcel", "title", "fee", "day"],
        "properties": {
            "parcel": {
                "type": "object",
                "description": "What to ship.",
                "additionalProperties": False,
                "required": ["speed"],
                "properties": {"speed": {"type": "string", "enum": ["fast"]}},
            },
            "title": {"type": "string", "description": "The label.", "maxLength": 9},
            "fee": {"anyOf": [{"type": "number", "minimum": 0}, {"type": "string"}]},
            "day": {"type": "string", "format": "date"},
            "kind": {"type": "string", "enum": ["box"], "default": "box"},
        },
    }


@pytest.mark.parametrize(
    "docstring",
    [
        "Find it.\n\nArgs:\n    order_id: The order's\n        number.\n\nReturns:\n    A thing.",
        "Find it.\nArgs:\n    order_id (str): The order's number.",
        "Find it.\n\nParameters\n----------\norder_id : str\n    The order's number.",
        "Find it.\n\n:param order_id: The order's number.\n:returns: A thing.",
    ],
)
def test_docstring_styles(docstring):
    def find(order_id: str) -> None: ...

    find.__doc__ = docstring
    tool = declare(find)
    assert tool.description == "Find it."
    assert tool.parameters["properties"]["order_id"]["description"] == "The order's number."


def test_a_recursive_reference_has_no_siblings():
    def walk(start: Node) -> None:
        """Walk."""

    def references(node):
        found.extend([node] if "$ref" in node else [])
        return node

    found = []
    schema = json.loads(json.dumps(declare(walk).parameters), object_hook=references)
    assert found
    assert all(node == {"$ref": "#/$defs/shape1"} for node in found)
    assert schema["$defs"]["shape1"]["properties"].keys() == {"title", "next"}


async def test_awkward_names_methods_and_partials():
    class Shop:
        def find(self, schema: str, /, model_config: int, *, _id: str) -> list:
            """Find."""
            return [self, schema, model_config, _id]

    shop = Shop()
    tool = declare(shop.find)
    assert await tool.run(CTX, tool.parse({"schema": "a", "model_config": 1, "_id": "b"})) == [
        shop,
        "a",
        1,
        "b",
    ]
    tool = declare(functools.partial(lookup, order_id="A"))
    assert (tool.name, await tool.run(CTX, tool.parse({}))) == ("lookup", "A")


def test_the_version_follows_the_contract_alone():
    def other_result(order_id: str) -> int:
        """Look up an order."""

    def other_parameter(order_id: int) -> str:
        """Look up an order."""

    tools = [
        declare(lookup),
        declare(lookup, "write"),
        declare(lookup, description="Other."),
        declare(other_result, name="lookup"),
        declare(other_parameter, name="lookup"),
        declare(Refund, "action", resource="r", summary="{title}?"),
        declare(Refund, "action", resource="r", summary="{title}!"),
    ]
    assert len({tool.version for tool in tools}) == len(tools)
    assert declare(lookup, timeout=timedelta(seconds=1)).version == tools[0].version


def test_the_version_is_the_same_in_every_process():
    program = (
        "from surecall.tools import Agent, anyone\n"
        "def f(tags: set[str] = set('abcdefgh')) -> int: 'Count.'\n"
        "agent = Agent('a', instructions='', authorize=anyone)\n"
        "agent.read(f); print(agent.tools['f'].version)"
    )
    versions = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(versions) == 1


def undocumented(order_id: str): ...
def untyped(order_id): ...
def anything(order_id: Any): ...
def variadic(**fields: str): ...
def opaque(agent: Agent): ...
def function(callback: Callable[[], int]): ...
def lazy(ids: Iterable[str]): ...
def impersonating(who: Principal): ...
def unresolved(order: Missing): ...  # noqa: F821
def wrong_default(count: int = None): ...  # noqa: RUF013
def random_default(key: Annotated[UUID, Field(default_factory=uuid4)]): ...
def generator():
    yield


@pytest.mark.parametrize(
    ("fn", "cause"),
    [
        (untyped, "has no type"),
        (anything, "has no type"),
        (variadic, "variadic"),
        (opaque, "unsupported type"),
        (function, "unsupported type"),
        (lazy, "use a list"),
        (impersonating, "ctx.principal"),
        (unresolved, "cannot be resolved"),
        (wrong_default, "default of parameter `count`"),
        (random_default, "new value each time"),
        (generator, "generator"),
        (Refund, "declare a class with `action`"),
        (Refund.prepare, "unbound method"),
    ],
)
def test_a_bad_function(fn, cause):
    with pytest.raises(DefinitionError, match=f"tool {fn.__name__}: .*{cause}"):
        declare(fn, description="Do it.")


@pytest.mark.parametrize(
    ("effect", "target", "options", "cause"),
    [
        ("read", undocumented, {}, "docstring"),
        ("read", lookup, {"name": "look up"}, "refuses the name"),
        ("read", lookup, {"name": "x" * 65}, "refuses the name"),
        ("read", lookup, {"name": READ_MORE}, "reserved"),
        ("read", lookup, {"timeout": 5}, "timedelta"),
        ("read", lookup, {"timeout": timedelta(0)}, "positive"),
        ("read", lookup, {"concurrency": 0}, "1 or more"),
        ("read", lookup, {"retry": 3}, "Retry"),
        ("read", lookup, {"timeot": 1}, "use timeout"),
        ("read", lookup, {"resource": "r"}, "not for a read"),
        ("read", lookup, {"authorize": True}, "pass a function"),
        ("read", lookup, {"authorize": lambda order=None: True}, "takes `order`"),
        ("read", lookup, {"check": [lambda amount: None]}, "takes `amount`"),
        ("write", lookup, {"summary": "s"}, "not for a write"),
        ("write", lookup, {"parallel": True}, "compensate"),
        ("write", lookup, {"retry_safe": 60}, "timedelta"),
        ("write", lookup, {"resource": "order:{id}"}, "names `id`"),
        ("write", lookup, {"intent": "{order_id.upper}"}, "names `order_id.upper`"),
        ("write", lookup, {"intent": "{order_id:.3}"}, "drop the format"),
        ("write", lookup, {"resource": "{order_id"}, "not a valid template"),
        ("action", Refund, {}, "add resource="),
        ("action", lookup, {"resource": "r"}, "no `prepare`"),
        ("action", type("Half", (), {"prepare": lookup}), {"resource": "r"}, "no `commit`"),
        ("action", Refund, {"resource": "r", "summary": "{amount}"}, "plan lacks"),
    ],
)
def test_bad_options(effect, target, options, cause):
    with pytest.raises(DefinitionError, match=cause):
        declare(target, effect, **options)


@pytest.mark.parametrize(
    ("define", "cause"),
    [
        (lambda: new_agent(authorize=None).read(lookup), "authorize=anyone"),
        (lambda: new_agent(mode="ANY"), "Mode.auto"),
        (lambda: new_agent(instructions=lambda: ""), "principal"),
        (lambda: new_agent(choose_mode=lambda principal: None), "progress"),
        (lambda: Agent(" ", instructions=""), "name"),
        (lambda: Retry(attempts=0), "attempts"),
        (lambda: Retry(backoff=1), "timedelta"),
        (lambda: from_schema({}, effect="delete"), "effect"),
        (lambda: from_schema({}, handler=lambda args: None), "ctx, args"),
        (lambda: from_schema({}, effect="action"), "add resource="),
    ],
)
def test_other_bad_definitions(define, cause):
    with pytest.raises(DefinitionError, match=cause):
        define()


async def test_an_agent_lists_and_links_its_tools():
    agent = new_agent(instructions=lambda principal: f"Serve {principal.tenant}.", budget=Budget(rounds=3))
    assert agent.declarations == []
    agent.write(name="note", description="Note.", after=[Refund, "refund", lookup])(undocumented)
    assert agent.action(resource="r")(Refund) is Refund
    assert agent.read(lookup) is lookup
    agent.verify()
    assert [each["name"] for each in agent.declarations] == ["lookup", "note", "prepare_refund", READ_MORE]
    assert agent.tools["note"].after == ("prepare_refund", "lookup")
    assert agent.resolve(Mode.any("refund", "lookup")) == Mode.any("prepare_refund", "lookup")
    assert agent.read_more.parse({"cursor": "c"}).values == {"cursor": "c"}
    assert (agent.budget.rounds, agent.budget.calls) == (3, 200)
    assert await agent.instructions_for(CTX.principal) == "Serve acme."
    with pytest.raises(KeyError, match="gone"):
        agent.resolve(Mode.auto("gone"))
    with pytest.raises(DefinitionError, match="already taken"):
        agent.read(name="refund")(lookup)


@pytest.mark.parametrize(
    ("mode", "links", "cause"),
    [
        (Mode.auto("gone"), {"a": ()}, "allowlist names gone"),
        (Mode.auto(), {"a": "gone"}, "`after` of a names gone"),
        (Mode.auto(), {"a": "b", "b": "a"}, "cycle"),
        (Mode.auto(), {f"t{number}": () for number in range(512)}, "513 declarations"),
    ],
)
def test_verify(mode, links, cause):
    agent = new_agent(mode=mode)
    for name, after in links.items():
        agent.read(name=name, after=after)(lookup)
    with pytest.raises(DefinitionError, match=cause):
        agent.verify()


def test_default_limits():
    read, write = declare(lookup), declare(lookup, "write", retry_safe=True)
    assert (read.timeout.seconds, write.timeout.seconds) == (15, 30)
    assert (read.retry_window, write.retry_window) == (None, timedelta(hours=23))
    assert [read.retry.delay(tries) for tries in (1, 2, 3, 5000)] == [0.5, 1, 2, 30]


async def test_the_examples_in_the_manual_run(request):
    page = (request.config.rootpath / "docs/how-to/tools.md").read_text()
    program = "".join(block.split("```")[0] for block in page.split("```python")[1:])
    names = {"__name__": __name__}
    exec(compile(program, "tools.md", "exec", dont_inherit=True), names)
    refund = names["agent"].tools["prepare_refund"]
    arguments = refund.parse({"order_id": "ORD_1", "amount": 12.5})
    assert await refund.authorize(CTX, arguments)
    assert (await refund.prepare(CTX, arguments)).summary == "Refund 12.50 for ORD_1?"
