"""Trying work as a local activity first, which saves two trips through Temporal's queues.

A local activity keeps its workflow task open, so no signal, update or query gets in meanwhile. All those of
one task therefore share a time limit. Work that passes it, or fails, goes on as a regular activity.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import FailureError

from surecall.base_models import Record
from surecall.workflows import activity_stubs, payloads
from surecall.workflows.payloads import Attemptable, Handover

R = TypeVar("R", bound=Record)

_ONCE = RetryPolicy(maximum_attempts=1)
# The activity keeps to the time limit by itself. This only backs that up.
_LONGEST = timedelta(seconds=60)
_FIRST_TASK = 3


def current_task() -> int:
    """Tells the current workflow task from all others of its run."""
    return workflow.info().get_current_history_length()


class LocalAttempts:
    def __init__(self) -> None:
        self.limit = 0.0
        """Seconds for each task, as the last step gave them. A history without them has no local activity."""
        self._running: list[workflow.ActivityHandle[Any]] = []
        self._last_task: int | None = None
        self._first_began = workflow.now()
        self._answered_in: int | None = None
        self._writes = 0
        self._was_replayed = current_task() > _FIRST_TASK  # A repeat of the first has nothing to replay.

    @property
    def is_idle(self) -> bool:
        return all(it.done() for it in self._running)

    @property
    def may_have_missed_news(self) -> bool:
        """Whether this task has been kept open, while Temporal may have received a cancellation."""
        return not self.is_idle or self._last_task == current_task()

    async def run(
        self,
        name: str,
        request: Attemptable,
        result_type: type[R],
        summary: str,
        *,
        local: bool = True,
        local_name: str | None = None,
        seconds: float | None = None,
        stop: Callable[[], object] | None = None,
    ) -> R | None:
        """The activity's result, or None where `stop` came true first. Never used for a write."""
        self._was_replayed |= (is_replayed := workflow.unsafe.is_replaying())
        lease = None
        # A write that this task has scheduled would be held back with it.
        if local and self.limit and not self._writes:
            ended = await self._try(local_name or name, request, result_type, summary)
            if not isinstance(ended, Handover):
                return ended
            request = request.model_copy(update={"handover": ended})
            seconds, lease = seconds and seconds + ended.delay, ended.lease
            summary = f"{summary} · continued"
        running = activity_stubs.start(name, request, result_type, summary, seconds=seconds, key=lease)
        result = await (activity_stubs.unless(stop, running) if stop else running)
        self._was_replayed = is_replayed
        return result

    async def finish(
        self, name: str, request: Attemptable, result_type: type[R], summary: str, **how: Any
    ) -> R:
        """As `run`, for work that nothing stops."""
        result = await self.run(name, request, result_type, summary, **how)
        assert result is not None
        return result

    async def catch_up(self) -> None:
        """End this task, and hear what came meanwhile. A timer would do so too, but takes a second."""
        while self.may_have_missed_news:
            await activity_stubs.start(payloads.CATCH_UP, None, type(None), "Look for a cancellation first")

    @contextmanager
    def writing(self) -> Iterator[None]:
        self._writes += 1
        try:
            yield
        finally:
            self._writes -= 1

    def note_answer(self) -> None:
        """Its caller gets it only when this task ends, so nothing more may keep the task open."""
        self._answered_in = current_task()

    async def _try(self, name: str, request: Attemptable, result_type: type[R], summary: str) -> R | Handover:
        if not self.may_have_missed_news:
            self._first_began = workflow.now()
        # Replay does not compare a local activity's input, so it may depend on anything. A task that had to
        # replay may be a repeat of one whose tool killed its worker, and only regular attempts are counted.
        has_no_time = self._was_replayed or self._answered_in == current_task()
        left = 0 if has_no_time else self.limit - (workflow.now() - self._first_began).total_seconds()
        attempt: workflow.ActivityHandle[Any] = workflow.start_local_activity(
            name,
            request.model_copy(update={"local_seconds": left}),
            summary=summary,
            start_to_close_timeout=_LONGEST,
            retry_policy=_ONCE,
        )
        self._running = [*([] if self.is_idle else self._running), attempt]
        # Replay may finish parallel attempts in another order. They go on together, in that of their start.
        await workflow.wait_condition(lambda: self.is_idle)
        self._last_task = current_task()
        try:
            ended = await attempt
        except FailureError:
            return Handover(state="failed")
        is_handover = "handover" in ended
        return (
            Handover.model_validate(ended["handover"]) if is_handover else result_type.model_validate(ended)
        )
