"""The application's code around a model call: `choose_mode`, `instructions`, `client` and `hand_off_when`."""

from collections.abc import Coroutine
from datetime import timedelta
from typing import Any, TypeVar

from surecall.activities.calls.guards import limited
from surecall.activities.runtime import Runtime, stack_of
from surecall.api.errors import Rejected
from surecall.api.messages import Principal
from surecall.api.mode import Mode
from surecall.gemini.exchange import Account
from surecall.rules import turn
from surecall.rules.call_errors import ToolFault
from surecall.rules.modes import mode_for_round
from surecall.rules.step_draft import Draft
from surecall.rules.step_state import StepState
from surecall.tools import READ_MORE, Agent, invoke

_HOOK_TIMEOUT = timedelta(seconds=15)

T = TypeVar("T")


async def mode_of(runtime: Runtime, agent: Agent, state: StepState, *, has_cursor: bool) -> Mode:
    async def choose() -> Mode | None:
        assert agent.choose_mode
        chosen = await invoke(agent.choose_mode, state.principal, state.progress)
        return None if chosen is None else agent.resolve(chosen)

    chosen = await _run(runtime, choose()) if agent.choose_mode else None
    tools = [*agent.tools, READ_MORE] if agent.tools else []
    mode = mode_for_round(agent.resolve(agent.mode), state.asked_mode, chosen, state.progress.obeyed, tools)
    if has_cursor and mode.allow and mode.name != "ANY" and READ_MORE not in mode.allow:
        return Mode(name=mode.name, allow=(*mode.allow, READ_MORE))
    return mode


async def instructions_of(runtime: Runtime, agent: Agent, principal: Principal) -> str:
    if isinstance(agent.instructions, str):
        return agent.instructions
    return await _run(runtime, agent.instructions_for(principal))


def account_of(runtime: Runtime, agent: Agent, principal: Principal) -> Account | None:
    if (choose := agent.client) is None:
        return None
    return Account((id(choose), principal), lambda: _run(runtime, invoke(choose, principal)))


async def apply_hand_off_hook(
    runtime: Runtime, agent: Agent | None, draft: Draft, policy: turn.Policy
) -> tuple[Draft, ToolFault | None]:
    """A fault in the hook leaves the ended turn as it is."""
    if agent is None or agent.hand_off_when is None:
        return draft, None
    progress = draft.state.progress.with_failed_turns(draft.state.standing.failed_turns)
    try:
        wants_a_person = await _run(runtime, invoke(agent.hand_off_when, draft.state.principal, progress))
    except ToolFault as fault:
        return draft, fault
    return turn.hand_off(draft, policy) if wants_a_person else draft, None


async def _run(runtime: Runtime, hook: Coroutine[Any, Any, T]) -> T:
    """Whatever goes wrong is a `ToolFault`."""
    try:
        return await limited(runtime, _HOOK_TIMEOUT, hook)
    except Rejected as rejection:
        raise ToolFault(stack_of(rejection)) from None
