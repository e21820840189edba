"""What a tool, a check or a hook is told about the call."""

from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Protocol

from surecall.api.errors import DefinitionError
from surecall.api.messages import Principal


class StepRunner(Protocol):
    def step(self, name: str, fn: Callable[..., Any], *options: Any) -> Coroutine[Any, Any, Any]: ...

    def step_sync(self, name: str, fn: Callable[..., Any], *options: Any) -> Any: ...


STEPS: ContextVar[StepRunner | None] = ContextVar("surecall_steps", default=None)
"""Set while a worker runs a write or a commit."""


@dataclass(frozen=True, slots=True)
class Context:
    """Filled in by Surecall and never declared to the model, so the model cannot choose an identity."""

    principal: Principal
    """The authenticated user for whom the call is made."""
    agent: str = ""
    """The agent in the conversation's address. A transfer does not change it."""
    conversation_id: str = ""
    message_id: str = ""
    call_id: str = ""
    """The model's function call, as the transcript and the events name it."""
    idempotency_key: str = ""
    """In a write, commit, reconciler or compensation: the same on every attempt. Pass it downstream."""
    deps: Any = field(default=None, repr=False, compare=False, kw_only=True)
    """What `App(deps=...)` has built for `principal`. It is None in `resource` and `intent`."""
    active_agent: str = field(default="", kw_only=True)
    """The agent whose tool is called."""

    def step(
        self,
        name: str,
        fn: Callable[..., Any],
        *,
        undo: Callable[..., Any] | None = None,
        retry_safe: bool | timedelta = False,
        reconcile: Callable[..., Any] | None = None,
    ) -> Coroutine[Any, Any, Any]:
        """In a write or a commit: run `fn` once, under a key and a ledger row of its own. Await it.

        The caller may be run again from the top, so every effect must be inside a step. A step that has
        finished then returns its stored result. If the caller raises `Rejected`, each `undo` runs, the last
        first. `fn`, `undo` and `reconcile` take any of `ctx` and `plan` by name, and `undo` also `result`.
        """
        return _runner().step(name, fn, undo, retry_safe, reconcile)

    def step_sync(
        self,
        name: str,
        fn: Callable[..., Any],
        *,
        undo: Callable[..., Any] | None = None,
        retry_safe: bool | timedelta = False,
        reconcile: Callable[..., Any] | None = None,
    ) -> Any:
        """`step`, for a write or a commit that is not async."""
        return _runner().step_sync(name, fn, undo, retry_safe, reconcile)


def _runner() -> StepRunner:
    if (runner := STEPS.get()) is None:
        raise DefinitionError(
            "ctx.step works only while a worker runs a write or a commit; call it there, and not in a read, "
            "prepare, a hook or another step"
        )
    return runner
