"""`ctx.deps`: built for the first function that takes `ctx`, and cleaned up when the work is over."""

import inspect
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    contextmanager,
)
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from surecall.api.context import Context
from surecall.api.errors import Rejected
from surecall.api.messages import Principal
from surecall.redaction import known_secrets
from surecall.tools.invocation import GATE, Function, invoke

logger = logging.getLogger("surecall")

Builder = Callable[[Principal], Any]


@dataclass
class _Scope:
    builder: Builder
    failure: type[Exception]
    clean_up: AsyncExitStack = field(default_factory=AsyncExitStack)
    built: dict[Principal, object] = field(default_factory=dict)
    has_failed: bool = False

    async def of(self, principal: Principal) -> object:
        if principal not in self.built:
            gate = GATE.set(None)  # Building is no start of a write.
            try:
                self.built[principal] = await self._build(principal)
            except Exception as error:
                self.has_failed = True
                if isinstance(error, Rejected):
                    raise
                logger.warning("The app's `deps` raised %s, so a tool did not run.", type(error).__name__)
                raise self.failure("The app's `deps` could not be built.") from error
            finally:
                GATE.reset(gate)
            known_secrets.note(self.built[principal])
        return self.built[principal]

    async def _build(self, principal: Principal) -> object:
        """Only a builder that yields asks for clean-up. A client that it returns may be shared."""
        builder: Function = self.builder
        if not _yields(inspect.unwrap(builder)):
            return await invoke(builder, principal)
        if _yields(builder):
            builder = (asynccontextmanager if inspect.isasyncgenfunction(builder) else contextmanager)(
                builder
            )
        manager = builder(principal)
        if isinstance(manager, AbstractContextManager):
            value = await invoke(manager.__enter__)
            self.clean_up.push_async_exit(partial(invoke, manager.__exit__))
            return value
        assert isinstance(manager, AbstractAsyncContextManager), "a decorator hides that `deps` yields"
        return await self.clean_up.enter_async_context(manager)


_SCOPE: ContextVar[_Scope | None] = ContextVar("surecall_deps", default=None)


@asynccontextmanager
async def available(builder: Builder | None, failure: type[Exception] = RuntimeError) -> AsyncIterator[None]:
    """Around one attempt at a write, or one run of code that changes nothing.

    A builder's error is raised as `failure`. Its clean-up sees the block's error, and cannot swallow it.
    """
    if builder is None:
        yield
        return
    scope = _Scope(builder, failure)
    token, raised = _SCOPE.set(scope), None
    try:
        yield
    except BaseException as error:
        raised = error
        raise
    finally:
        _SCOPE.reset(token)
        GATE.set(None)  # A write that is too late to start must still clean up.
        if raised is None:
            await scope.clean_up.aclose()
        else:
            await scope.clean_up.__aexit__(type(raised), raised, raised.__traceback__)


async def with_deps(ctx: Context) -> Context:
    scope = _SCOPE.get()
    return replace(ctx, deps=await scope.of(ctx.principal)) if scope else ctx


def could_not_be_built() -> bool:
    scope = _SCOPE.get()
    return scope is not None and scope.has_failed


def _yields(fn: Function) -> bool:
    return inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn)
