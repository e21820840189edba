"""What a worker serves."""

import inspect
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from surecall.api.errors import DefinitionError
from surecall.api.messages import Principal
from surecall.api.outbound_event import OutboundEvent
from surecall.tools import Agent
from surecall.tools.team import served_with
from surecall.tools.terms import require_shared_alike


@dataclass(frozen=True)
class Demo:
    """How `surecall dev` presents an app. A production worker ignores it."""

    principal: Principal = Principal(tenant="dev", user="dev")  # noqa: RUF009  # frozen
    greeting: str = ""
    responder: Callable[..., Any] | None = None
    """Plays the model, through the stand-in, when there is no Gemini key."""
    services: Callable[[Path], AbstractContextManager[object]] = nullcontext
    """Given the state folder, and entered before the worker starts."""
    staff: Sequence[Principal] = ()
    """Who decides requests for approval. You can act as each of them, in the tenant that you chat in."""
    receivers: Callable[[Path], AbstractContextManager[object]] = nullcontext
    """As `services`, for those that call Surecall: `connect` reaches `dev` there. Evals leave them out."""

    def __post_init__(self) -> None:
        if not isinstance(self.staff, list | tuple) or not all(
            isinstance(it, Principal) for it in self.staff
        ):
            raise DefinitionError(
                f'staff is {self.staff!r}; give a list, such as [Principal(..., roles=["manager"])]'
            )


@dataclass(frozen=True)
class App:
    """What a worker serves: agents, with the application's own Temporal workflows and activities."""

    agents: Sequence[Agent]
    workflows: Sequence[type] = ()
    activities: Sequence[Callable[..., Any]] = ()
    lifespan: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
    """Entered before a worker takes work, and left after its last call. Open pools and clients here."""
    demo: Demo = Demo()  # frozen
    on_event: Callable[[OutboundEvent], object] | None = None
    """Given cards, outcomes and finished turns at least once, and in order for each conversation.

    It may be async. If it raises, it is given the same event again later.
    """
    deps: Callable[[Principal], Any] | None = None
    """Builds `ctx.deps` on the worker, for each call that takes `ctx`. It is never stored.

    It may be async. If it yields its value, the code after the `yield` cleans up.
    """

    def __post_init__(self) -> None:
        agents = self.agents if isinstance(self.agents, list | tuple) else ()
        if not agents or not all(isinstance(agent, Agent) for agent in agents):
            raise DefinitionError(
                f"An app is an Agent, a list of them or an App(agents=[...]), not {self.agents!r}."
            )
        for name, count in Counter(agent.name for agent in agents).items():
            if count > 1:
                raise DefinitionError(f"Two agents are named {name!r}. Rename one.")
        tools = (tool for agent in self.every_agent for tool in agent.tools.values())
        require_shared_alike(it for tool in tools for it in tool.declared_terms.limits)
        if self.on_event is not None:
            _check_on_event(self.on_event)
        if self.deps is not None and not _takes_one_argument(self.deps):
            raise DefinitionError(
                "deps must be a function of the principal, as in deps=lambda principal: pool."
            )

    @property
    def every_agent(self) -> list[Agent]:
        """`agents`, and those that they were given. Only the former can be addressed."""
        return list(served_with(self.agents).values())

    @classmethod
    def of(cls, served: "Self | Agent | Sequence[Agent]") -> "App":
        return served if isinstance(served, App) else cls([served] if isinstance(served, Agent) else served)


def _check_on_event(on_event: Callable[..., object]) -> None:
    """A class or a generator would return at once, and every event would count as delivered."""
    is_lazy = (inspect.isclass, inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if not _takes_one_argument(on_event) or any(test(on_event) for test in is_lazy):
        raise DefinitionError(
            "on_event must be a function that takes one event and does not yield, or Webhook(url, secret)."
        )


def _takes_one_argument(fn: Callable[..., object]) -> bool:
    with suppress(TypeError):
        with suppress(ValueError):  # Some builtins have no signature.
            inspect.signature(fn).bind(None)
        return True
    return False
