"""Getting a turn's next step from the model activity."""

from collections.abc import Callable

from surecall.workflows import activity_stubs, payloads
from surecall.workflows.local_attempts import LocalAttempts
from surecall.workflows.payloads import Compacted, Halt, ModelRequest, Step


class Steps:
    def __init__(self, attempts: LocalAttempts) -> None:
        self._attempts = attempts
        self.calls_model_locally = False

    async def next(
        self,
        request: ModelRequest,
        summary: str,
        halted: Callable[[], Halt | None],
        on_reply: Callable[[], None] = lambda: None,
    ) -> Step:
        """It compacts the context first where that is due. After a halt, the step ends the turn."""
        attempts = self._attempts
        while True:
            step: Step | None
            if halt := halted():
                request = request.model_copy(update={"halt": halt})
                step = await attempts.finish(payloads.CALL_MODEL, request, Step, f"End the turn: {halt}")
            else:
                step = await attempts.run(
                    payloads.CALL_MODEL, request, Step, summary, local=self.calls_model_locally, stop=halted
                )
            if step is None:
                continue
            on_reply()
            if not step.compact_first:
                attempts.limit = step.local_seconds or 0
                self.calls_model_locally = bool(step.local_model_calls)
                return step
            compacting = activity_stubs.start(
                payloads.COMPACT, request, Compacted, "Shorten the model's context"
            )
            compacted = await activity_stubs.unless(halted, compacting)
            request = request.model_copy(update={"compacted": compacted})
