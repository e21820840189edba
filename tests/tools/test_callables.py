"""Tools that are more than a plain function, their docstrings, and which parameter is the context."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import lru_cache, partial, partialmethod, update_wrapper, wraps
from typing import TYPE_CHECKING, Annotated, Any

import pytest
from pydantic import Field

import surecall
from surecall import DefinitionError
from surecall.testing import call
from tests.tools.declaring import CTX, declare, from_schema, new_agent

if TYPE_CHECKING:
    from surecall import Context as Ours

KEY = "quiet-river"


def rate(api_key: str, currency: str) -> str:
    """Today's rate.

    Args:
        api_key: The bank's key.
        currency: Its code.
    """
    return f"{api_key} {currency}"


def logged(fn):
    @wraps(fn)
    def wrapper(*args, **kwargs):
        return fn(*args, **kwargs)

    return wrapper


class Logged:
    def __init__(self, fn):
        self.func = fn
        update_wrapper(self, fn)

    def __call__(self, *args, **kwargs):
        return self.func(*args, **kwargs)


@wraps(rate)
def injected(currency, _key=KEY):
    return rate(_key, currency)


class Bank:
    def _rate(self, api_key: str, currency: str) -> str:
        return rate(api_key, currency)

    _rate.__doc__ = rate.__doc__
    __call__ = partialmethod(_rate, KEY)


def renamed(fn):
    fn.__name__ = "today"
    return fn


@pytest.mark.parametrize(
    ("fn", "name"),
    [
        (partial(rate, KEY), "rate"),
        (update_wrapper(partial(rate, KEY), rate), "rate"),
        (update_wrapper(partial(rate, api_key=KEY), rate), "rate"),
        (partial(renamed(partial(rate, api_key=KEY))), "today"),
        (partial(logged(rate), KEY), "rate"),
        (partial(Logged(rate), KEY), "rate"),
        (partial(lru_cache(rate), KEY), "rate"),
        (logged(update_wrapper(partial(rate, api_key=KEY), rate)), "rate"),
        (logged(partial(rate, api_key=KEY)), "rate"),
        (injected, "rate"),
        (Bank(), "Bank"),
    ],
)
async def test_what_is_bound_stays_out_of_the_declaration(fn, name):
    tool = declare(fn)
    assert (tool.name, tool.description) == (name, "Today's rate.")
    assert tool.parameters["properties"] == {"currency": {"type": "string", "description": "Its code."}}
    assert "key" not in str(tool.declaration)
    assert await tool.run(CTX, tool.parse({"currency": "EUR"})) == f"{KEY} EUR"


def test_a_partials_own_text_replaces_its_functions():
    tool = partial(rate, KEY)
    tool.__doc__ = "The bank's rate."
    declaration = str(declare(tool).declaration)
    assert "The bank's rate." in declaration
    assert "Its code." in declaration
    assert "Today" not in declaration


def test_a_partial_that_does_not_fit_is_refused_without_its_values():
    with pytest.raises(DefinitionError, match="binds arguments") as caught:
        declare(partial(rate, token=KEY))
    assert KEY not in str(caught.value)


async def test_the_model_reads_the_whole_docstring_and_never_the_key(surecall):
    def total(api_key: str, order_id: str) -> int:
        """An order's total.

        Returns:
            The total in cents.
        """
        return len(api_key)

    agent = new_agent()
    agent.read(update_wrapper(partial(total, KEY), total))
    surecall.gemini.script(call("total", order_id="A"), "Done.")
    async with surecall.worker(agent):
        await surecall.chat(agent).send("How much?")
    request = surecall.gemini.requests[-1]
    assert "The total in cents." in request.declarations["total"]["description"]
    assert request.results[0][1]["data"] == len(KEY)


@pytest.mark.parametrize(
    "rest",
    [
        "Args:\n    order_id: One.\n    other - Two.\n    order_id.part: Three.\n\nReturns:\n    Four.",
        "Args:\n    order_id (str): One.\n\nTwo.\n\nRaises:\n    Error: Three.\n\nExamples:\n    >>> Four.",
        "Parameters\n----------\norder_id : str\n    One.\n\nReturns\n-------\nTwo.\n    Three.\n\n"
        "See Also\n--------\nFour.",
        ":param str order_id: One.\n:returns: Two.\n:raises Error: Three.\n\nFour.",
        "Parameters:\n - order_id: One.\n\nWarning:\n    Two.\n\n"
        "Yields:\n    Three.\n\nAttributes:\n    a: Four.",
    ],
)
def test_each_part_of_a_docstring_is_declared_once(rest):
    def find(order_id: str) -> None: ...

    find.__doc__ = f"Find it.\n\n{rest}"
    declaration = str(declare(find).declaration)
    assert [declaration.count(it) for it in ("Find it.", "One.", "Two.", "Three.", "Four.")] == [1] * 5
    assert "Four." not in str(declare(find, description="Other.").declaration)


class Speed(Enum):
    """Four."""

    FAST = "fast"


@dataclass
class Ship:
    """One."""

    def prepare(self, fee: Annotated[int, Field(description="Five.")], speed: Speed) -> int:
        """Two.

        Args:
            fee: Six.
            speed: Three.
        """

    def commit(self, plan: int) -> None: ...

    __call__ = prepare


@pytest.mark.parametrize(("effect", "options"), [("read", {}), ("action", {"resource": "r"})])
def test_what_is_described_twice_is_declared_twice(effect, options):
    declaration = str(declare(Ship(), effect, **options).declaration)
    assert [declaration.count(it) for it in ("One.", "Two.", "Three.", "Four.", "Five.", "Six.")] == [1] * 6


def test_notes_are_no_part_of_the_version():
    def find() -> None:
        """Find it."""

    before = declare(find).version
    find.__doc__ += "\n\nReturns:\n    Nothing."
    assert declare(find).version == before


@dataclass
class Context:
    topic: str


async def test_the_applications_own_context_class_is_an_argument_or_a_plan():
    class Note:
        """Note it."""

        def prepare(self, context: Context) -> Context:
            return context

        def commit(self, session: surecall.Context | None, context: Context) -> list:
            return [session, context]

    def check(context: Context) -> bool:
        return context == Context("a")

    tool = declare(Note, "action", resource="r", authorize=check)
    arguments = tool.parse({"context": {"topic": "a"}})
    assert await tool.authorize(CTX, arguments)
    assert await tool.commit(CTX, (await tool.prepare(CTX, arguments)).stored) == [CTX, Context("a")]


def taking_ctx(annotation, name="ctx"):
    names = {}
    exec(f"def probe({name}: {annotation!r}): 'Probe.'; return {name}", globals(), names)
    return names["probe"]


@pytest.mark.parametrize(
    "annotation", ["Any", "object", "Annotated[surecall.Context, 1]", "surecall.Context | None"]
)
async def test_ctx_gets_ours(annotation):
    tool = declare(taking_ctx(annotation))
    assert await tool.run(CTX, tool.parse({})) is CTX


@pytest.mark.parametrize("annotation", ["Context", "str", "dict[str, Any]", "list[surecall.Context]"])
def test_a_ctx_of_another_type_is_refused_everywhere(annotation):
    def handler(ctx, args): ...

    handler.__annotations__["ctx"] = annotation
    for define in (
        lambda: declare(taking_ctx(annotation)),
        lambda: from_schema({}, authorize=taking_ctx(annotation)),
        lambda: from_schema({}, handler=handler),
    ):
        with pytest.raises(DefinitionError, match="annotate it so, or rename"):
            define()


async def test_a_type_that_is_imported_only_for_checking_counts_by_its_spelling(monkeypatch):
    def aliased(ctx: Ours) -> Any:
        """Probe."""

    monkeypatch.delitem(globals(), "Context")
    tool = declare(taking_ctx("Context"))
    assert await tool.run(CTX, tool.parse({})) is CTX
    for unknown in (aliased, taking_ctx("mcp.Context"), taking_ctx("Context", "session")):
        with pytest.raises(DefinitionError, match="cannot be resolved"):
            declare(unknown)
