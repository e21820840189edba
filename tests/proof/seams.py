"""Puts a world's clock, dice and scheduler in place of the modules through which the product gets them."""

import asyncio
import logging
import random
import secrets
import sys
import time
import traceback
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from temporalio import activity, workflow

from surecall.store.database import Tx
from surecall.workflows import activity_stubs
from tests.proof.cluster import ATTEMPT
from tests.proof.loop import PROCESS

_PACKAGES = tuple(
    f"surecall.{it}" for it in ("activities", "client", "store", "tools.invocation", "workflows")
)


class _Errors(logging.Handler):
    def __init__(self, stage):
        super().__init__()
        self._stage = stage

    def emit(self, record):
        self._stage.world.crashed(
            record.exc_info[1] if record.exc_info else RuntimeError(record.getMessage())
        )


@contextmanager
def installed(stage):
    """`stage.world` is the world that is running."""
    stand_ins = {
        time: SimpleNamespace(monotonic=lambda: stage.world.loop.now),
        secrets: SimpleNamespace(token_hex=lambda size: stage.world.dice.randbytes(size).hex()),
        # The jitter of polling. Stretched, since a wait of seconds would cost more than the write itself.
        random: SimpleNamespace(uniform=lambda low, high: stage.world.dice.uniform(low, 12 * high)),
        traceback: SimpleNamespace(format_exception=lambda error: [repr(error)]),
        activity: SimpleNamespace(info=ATTEMPT.get, heartbeat=lambda: ATTEMPT.get().heartbeat()),
        workflow: SimpleNamespace(
            wait=_wait,
            wait_condition=lambda holds, timeout=None, **_: PROCESS.get().wait_condition(holds, timeout),
            set_current_details=lambda _: None,
            info=lambda: SimpleNamespace(is_continue_as_new_suggested=bool, get_current_history_length=int),
            now=lambda: stage.world.date,
            unsafe=SimpleNamespace(is_replaying=bool),
        ),
    }
    modules = [module for name, module in sys.modules.items() if name.startswith(_PACKAGES)]
    logger = logging.getLogger("surecall")
    with ExitStack() as stack:
        for real, stand_in in stand_ins.items():
            name = real.__name__.rpartition(".")[2]
            for module in (it for it in modules if vars(it).get(name) is real):
                stack.enter_context(patch.object(module, name, stand_in))
        stack.enter_context(patch.object(Tx, "now", lambda _: stage.world.date))
        stack.enter_context(
            patch.object(
                activity_stubs, "start", lambda *given, **more: stage.world.cluster.start(*given, **more)
            )
        )
        stack.enter_context(patch.multiple(logger, handlers=[_Errors(stage)], propagate=False))
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        yield


async def _wait(tasks, return_when):
    """In the given order, as Temporal's own is."""
    done, _ = await asyncio.wait(tasks, return_when=return_when)
    return [it for it in tasks if it in done], [it for it in tasks if it not in done]
