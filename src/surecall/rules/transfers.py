"""Which transfers between agents may run, and what one changes."""

from collections.abc import Collection
from dataclasses import replace

from surecall.rules.progress import Progress
from surecall.rules.result import Result
from surecall.rules.step_state import StepState

ONE_AT_A_TIME = Result.error(
    "TRANSFER_REFUSED", "Not run: only the first transfer of a response counts.", retryable=True
)
WENT_IN_A_CIRCLE = Result.error(
    "TRANSFER_REFUSED",
    "Not run: that agent has been given this message already. Answer the user yourself.",
    retryable=True,
    invalid="transfer_loop",
)


def refusal(tool: str, progress: Progress, earlier_in_response: Collection[str]) -> Result | None:
    """Each agent is transferred to at most once in a turn, so a ping-pong ends."""
    if progress.succeeded(tool):
        return WENT_IN_A_CIRCLE
    return ONE_AT_A_TIME if earlier_in_response else None


def made(to: str) -> Result:
    summary = f"You are now {to}. Go on with the user's request, and do not announce the transfer."
    return Result(ok=True, summary=summary, transfer=to, origin="model")


def after(state: StepState, to: str) -> StepState:
    """What has been spent, barred and written stays. The new agent's own mode ANY has yet to be obeyed."""
    is_forced_by_message = state.asked_mode and state.asked_mode.name == "ANY"
    progress = state.progress if is_forced_by_message else state.progress.model_copy(update={"obeyed": ()})
    return replace(state, progress=progress, standing=replace(state.standing, agent=to))
