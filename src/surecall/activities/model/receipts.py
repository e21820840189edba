"""Ending a turn with its writes' receipts, where the model has nothing left to do or to explain."""

from collections.abc import Sequence

from surecall.activities.model import hooks
from surecall.activities.model.load import Loaded
from surecall.activities.runtime import Runtime, logger
from surecall.rules import turn
from surecall.rules.call_errors import ToolFault
from surecall.rules.ledger import State
from surecall.rules.step_draft import Draft
from surecall.store.database import Tx
from surecall.store.ledger import peek
from surecall.store.ledger_entry import Entry
from surecall.tools import Agent


async def receipted(runtime: Runtime, loaded: Loaded, draft: Draft) -> turn.Receipted | None:
    """None where the model must answer."""
    agent, calls, state = loaded.agent, loaded.open_calls, draft.state
    tools = [agent.tools.get(call.proposal.tool) for call in calls] if agent else []
    if not (agent and tools and all(tool and tool.receipt for tool in tools)) or agent.output:
        return None
    # A write of an earlier round has no receipt, and news has yet to be told.
    if loaded.news or not turn.has_only_written(draft, len(calls)):
        return None
    if any(call.answer is None or call.answer.result.replayed for call in calls):
        return None
    if agent.choose_mode and await _must_call(runtime, agent, draft):
        return None
    entries = await runtime.database.read(_entries, [write.key for write in state.writes])
    lines = [_line(agent, entry, draft) for entry in entries]
    return turn.Receipted("\n".join(filter(None, lines))) if all(lines) else None


async def _must_call(runtime: Runtime, agent: Agent, draft: Draft) -> bool:
    try:
        return (await hooks.mode_of(runtime, agent, draft.state, has_cursor=False)).name == "ANY"
    except ToolFault:
        return True  # The model's step reports it.


def _entries(tx: Tx, keys: Sequence[str]) -> list[Entry | None]:
    return [peek(tx, key) for key in keys]


def _line(agent: Agent, entry: Entry | None, draft: Draft) -> str | None:
    if not (entry and entry.state is State.SUCCEEDED and entry.request and entry.result):
        return None
    proposal, plan, result = entry.request.proposal, entry.request.plan, entry.result.result
    tool = agent.tools[proposal.tool]
    if result.summary or entry.result.awaits_view or not tool.is_as(proposal.version, proposal.contract):
        return None  # The result is cut, has files, or is not of the type that the template was checked for.
    try:
        planned = (plan.stored, plan.shown) if plan else None
        return tool.receipt_for(result.data, proposal.arguments, planned, draft.state.principal)
    except Exception:  # Such as a format that does not suit its value. The write stands, and must be told.
        logger.exception("The receipt of %s could not be written, so the model answers", tool.name)
        return None
