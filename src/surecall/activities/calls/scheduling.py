"""From the calls that the model proposed to the calls that the workflow schedules."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from surecall.activities.calls.guards import context_of
from surecall.activities.calls.leases import PATIENCE_SECONDS
from surecall.activities.runtime import logged
from surecall.api.errors import Rejected
from surecall.api.mode import Mode
from surecall.base_models import JsonObject
from surecall.journal.entries import CallAnswered, CallNotes
from surecall.redaction.scrub import scrub, scrub_text
from surecall.rules import idempotency, standard_results, transfers
from surecall.rules.progress import Progress
from surecall.rules.result import Result
from surecall.rules.schedule import Delegated, PlannedCall, Proposed, clipped_arguments, schedule
from surecall.store import repeats
from surecall.store.call_results import answered
from surecall.store.calls import Call
from surecall.store.database import Tx
from surecall.store.sealed import Answer, Proposal
from surecall.tools import READ_MORE, Agent, Tool
from surecall.tools.runner import ToolRunner
from surecall.tools.same_name_tools import Likeness
from surecall.workflows.payloads import MAX_CALLS_IN_RESPONSE


@dataclass
class Candidate:
    proposal: Proposal
    tool: Tool | None
    refusal: Result | None = None
    notes: CallNotes = field(default_factory=lambda: CallNotes())
    intents: Sequence[str] = ()
    """Of a write: the one that it gets if it is new, then those under which it may have been made."""
    delegated: Delegated | None = None


def screen(
    runner: ToolRunner,
    agent: Agent,
    proposals: Sequence[Proposal],
    mode: Mode,
    progress: Progress,
    calls_left: float,
) -> list[Candidate]:
    """Refuse what can be refused without running anything. Gemini's own obedience is not relied on."""
    room = int(min(calls_left, MAX_CALLS_IN_RESPONSE))
    turned_away = {proposal.tool for proposal in proposals[room:]}
    candidates = []
    transferring: list[str] = []
    for position, proposal in enumerate(proposals):
        tool = (
            agent.read_more if proposal.tool == READ_MORE and agent.tools else agent.tools.get(proposal.tool)
        )
        if tool:
            proposal = proposal.model_copy(
                update={
                    "effect": tool.effect,
                    "version": tool.version,
                    "contract": tool.contract,
                    "is_untrusted": tool.is_untrusted or None,
                }
            )
        candidate = Candidate(proposal, tool)
        if position >= room:
            candidate.refusal = (
                standard_results.OVER_BUDGET if room == calls_left else standard_results.TOO_MANY_CALLS
            )
        elif tool is None:
            candidate.refusal = standard_results.unknown_tool(filter(mode.permits, agent.tools))
        elif not mode.permits(tool.name):
            candidate.refusal = standard_results.not_allowed(filter(mode.permits, agent.tools))
        elif turned_away.intersection(tool.after):
            candidate.refusal = standard_results.PREREQUISITE_FAILED
        elif tool.transfers_to and (refusal := transfers.refusal(tool.name, progress, transferring)):
            candidate.refusal = refusal
        else:
            transferring += [tool.name] if tool.transfers_to else []
            _identify(runner, candidate, tool)
            if not candidate.refusal and candidate.proposal.fingerprint in progress.barred:
                candidate.refusal = standard_results.barred(tool.name)
        candidates.append(candidate)
    return candidates


def _identify(runner: ToolRunner, candidate: Candidate, tool: Tool) -> None:
    proposal = candidate.proposal
    try:
        arguments = tool.parse(proposal.arguments)
        context = context_of(proposal)
        names = runner.resources(tool, context, arguments)
        identity: JsonObject = {
            "digest": arguments.digest,
            "resource": names[0] if names else None,
            "more_resources": tuple(names[1:]),
        }
        if tool.effect != "read":
            business_key = runner.intent(tool, context, arguments)
            candidate.intents = _intents(tool, proposal, arguments.digest, business_key)
            if business_key is not None:
                identity["shared_intent"] = idempotency.business_intent(
                    context.principal.tenant, tool.name, business_key
                )
    except Rejected as rejection:
        refusal = Result.of_rejection(rejection)
        mistake = refusal.invalid and f"{tool.name}:{refusal.invalid}"
        candidate.refusal = refusal.model_copy(update={"invalid": mistake})
        candidate.notes["verdicts"] = {"schema": "refused"}
    except Exception as error:
        candidate.refusal = standard_results.failed(timed_out=False)
        candidate.notes["cause"] = logged(error)
    else:
        candidate.proposal = proposal.model_copy(update=identity)


def _intents(tool: Tool, proposal: Proposal, digest: str, business_key: str | None) -> list[str]:
    tenant = proposal.principal.tenant
    if business_key is None:
        message = (tenant, tool.name, proposal.address.workflow_id, proposal.message_id, digest)
        return [idempotency.message_intent(*message, user) for user in (proposal.principal.user, None)]
    alike = {proposal.tool_agent, *tool.namesakes} - set(rivals := tool.agents_where(Likeness.DIFFERENT))
    own, shared = (
        idempotency.business_intent(tenant, tool.name, business_key, it) for it in (min(alike), None)
    )
    return [own, shared] if rivals else [shared, own]


def plan(
    tx: Tx, conversation: str, seq: int, candidates: Sequence[Candidate]
) -> tuple[list[Call], tuple[PlannedCall, ...], list[CallAnswered]]:
    """The calls to store, their schedule, and the journal entries of those refused."""
    stored, refusals = [], []
    for position, candidate in enumerate(candidates):
        if (tool := candidate.tool) and candidate.intents and not candidate.refusal:
            own, rivals = tool.agents_where(Likeness.SAME), tool.agents_where(Likeness.DIFFERENT)
            intent, generation = repeats.place_of(tx, candidate.intents, own, rivals, tool.version)
            place = {"intent": intent, "generation": generation}
            candidate.proposal = candidate.proposal.model_copy(update=place)
        answer = Answer(result=candidate.refusal) if candidate.refusal else None
        stored.append(Call(conversation, seq, position, candidate.proposal, answer))
        if answer:
            refusals.append(answered(stored[-1], answer, candidate.notes))
    return stored, _scheduled(candidates[:MAX_CALLS_IN_RESPONSE]), refusals


def _scheduled(candidates: Sequence[Candidate]) -> tuple[PlannedCall, ...]:
    firsts: dict[object, int] = {}
    twins: dict[int, int] = {}
    for position, candidate in enumerate(candidates):
        is_write = candidate.proposal.intent and not candidate.refusal
        same = (candidate.proposal.intent, candidate.proposal.digest) if is_write else position
        if firsts.setdefault(same, position) != position:
            twins[position] = firsts[same]
    positions = list(firsts.values())
    slots = dict(zip(positions, schedule([_proposed(candidates[at], at) for at in positions]), strict=True))

    planned = []
    for position, candidate in enumerate(candidates):
        proposal, tool = candidate.proposal, candidate.tool
        values: JsonObject = {
            "twin_of": twins.get(position),
            "outcome": candidate.refusal and candidate.refusal.code,
        }
        if tool and not candidate.refusal and (slot := slots.get(position)):
            # A group with a member that is refused already would only have to be undone.
            doomed = [
                at
                for at in positions
                if slot.group is not None and slots[at].group == slot.group and candidates[at].refusal
            ]
            values |= {
                "key": proposal.key if proposal.intent else None,
                "timeout": _backstop(tool),
                "waits_for": sorted({*(positions[index] for index in slot.waits_for), *doomed}),
                "needs": sorted({*(positions[index] for index in slot.needs), *doomed}),
                "group": slot.group,
                "delegated": candidate.delegated,
            }
        planned.append(
            PlannedCall(
                tool=tool.name if tool else scrub_text(proposal.tool)[:64],
                call_id=proposal.call_id,
                arguments=clipped_arguments(scrub(proposal.arguments)),
                effect="action" if proposal.has_card else proposal.effect,
                **values,
            )
        )
    return tuple(planned)


def _proposed(candidate: Candidate, position: int) -> Proposed:
    proposal, tool = candidate.proposal, candidate.tool
    if tool is None:
        return Proposed(proposal.tool, "read")
    locks, key = (proposal.locks_to_take, proposal.key) if proposal.intent else ([], str(position))
    if proposal.has_card:
        return Proposed(tool.name, "action", tool.after, False, locks, key)
    return Proposed(tool.name, tool.effect, tool.after, tool.parallel, locks, key)


def _backstop(tool: Tool) -> float:
    """Temporal's limit on an attempt. The activity itself enforces the tool's, on each of its phases."""
    waits = (2 if tool.concurrency else 0) + (0 if tool.effect == "read" else 3)
    phases = 1 if tool.effect == "read" else 4
    return tool.timeout.total_seconds() * phases + PATIENCE_SECONDS * waits + 30
