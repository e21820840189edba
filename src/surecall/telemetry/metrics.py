"""Prometheus series, counted from committed journal entries. Only a transaction's winner gets to count."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram

from surecall.api.messages import CardState, Flag, Status
from surecall.base_models import JsonObject
from surecall.gemini.failures import OUTCOMES
from surecall.journal.entries import (
    AnswerJudged,
    ApprovalChanged,
    AttemptFailed,
    CallAnswered,
    CardClosed,
    CardShown,
    DecisionRefused,
    JournalEntry,
    ModelResponded,
    TurnEnded,
    WriteChanged,
)
from surecall.request_scope import SCOPE
from surecall.rules import standard_results
from surecall.rules.ledger import State
from surecall.rules.result import Result
from surecall.tools import READ_MORE, Agent
from surecall.tools.team import team_of, tools_in

UNKNOWN = "(unknown)"
OTHER = "OTHER"
CODES_PER_TOOL = 20

_FIXED_ANSWERS = (*vars(standard_results).values(), *standard_results.CARD_CLOSED.values())
_OWN_CODES = {it.outcome for it in _FIXED_ANSWERS if isinstance(it, Result)} | {
    *("OK", "TIMEOUT", "TOOL_FAILED", "NOT_AUTHORIZED", "HANDED_OFF", "ALREADY_DONE"),
    *("INVALID_ARGUMENTS", "UNKNOWN_TOOL", "TOOL_NOT_ALLOWED", "CALL_BARRED"),
    *("LIMIT_EXCEEDED", "LIMIT_NEEDS_VALUE"),
}
# A code with a number in it, such as NO_ORDER_123, is probably somebody's record.
_PLAIN_CODE = re.compile(r"[A-Za-z_.-]{1,48}")
_DUPLICATES = ("IDEMPOTENCY_CONFLICT", "ALREADY_DONE", "RESOURCE_BLOCKED")
_RAN = ("OK", "TIMEOUT", "TOOL_FAILED", "OUTCOME_UNKNOWN")
_UNDOINGS = (standard_results.UNDONE.outcome, standard_results.UNDO_FAILED.outcome)
_FLAG_KINDS = get_args(Flag.model_fields["kind"].annotation)
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
_ROUNDS = (1, 2, 3, 4, 5, 7, 10, 15, 20, 30)
_TOOL = ("agent", "tool", "version")


class Metrics:
    def __init__(self, agents: Sequence[Agent], registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, namespace="surecall", registry=registry)

        def histogram(name: str, meaning: str, buckets: Sequence[float], *labels: str) -> Histogram:
            return Histogram(name, meaning, labels, namespace="surecall", registry=registry, buckets=buckets)

        self.turns = counter("turns", "Finished turns.", "agent", "status")
        self.rounds = histogram("turn_rounds", "Model responses in a turn.", _ROUNDS, "agent")
        self.tokens = counter("tokens", "Tokens of finished turns, failed tries included.", "agent")
        self.cost = counter("cost_dollars", "List price of finished turns.", "agent")
        self.reply_tokens = counter("reply_tokens", "Tokens of the replies that were used.", "agent", "type")
        self.model_failures = counter("model_failures", "Failed tries at a reply.", "agent", "code")
        self.calls = counter("calls", "Answered calls.", *_TOOL, "outcome")
        self.first_passes = counter("first_pass_calls", "Calls that correct no earlier one.", *_TOOL, "valid")
        self.seconds = histogram("tool_duration_seconds", "A call's working time.", _SECONDS, *_TOOL)
        self.timeouts = counter("tool_timeouts", "Tries that ran out of time.", *_TOOL)
        self.duplicates = counter("duplicate_writes_blocked", "Writes that were not made again.", *_TOOL)
        self.writes = counter("writes", "Changes of state in the ledger.", "agent", "tool", "state")
        self.undoings = counter("compensations", "Writes to be undone.", "agent", "tool", "result")
        self.confirmations = counter("confirmations", "Cards shown and closed.", "agent", "tool", "fate")
        self.approvals = counter(
            "approval_changes", "Steps of requests for approval.", "agent", "tool", "change"
        )
        self.over_limit = counter("limit_refusals", "Writes that a limit refused.", "agent", "tool")
        self.refusals = counter("refusals", "Decisions that did not count.", "agent", "reason")
        self.flags = counter("answer_flags", "Answers that the check flagged.", "agent", "kind")
        self.judged = counter("judged_answers", "Verdicts of the judge.", "agent", "verdict")

        served = {agent.name: agent for agent in agents}
        self._tools = {agent.name: tools_in(team_of(agent, served, with_delegates=True)) for agent in agents}
        self._versions = {
            agent.name: {name: tool.version for name, tool in self._tools[agent.name].items()}
            | {READ_MORE: agent.read_more.version}
            for agent in agents
        }
        self._codes: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for agent in agents:
            self._start_at_zero(agent)

    def _start_at_zero(self, agent: Agent) -> None:
        """`increase` misses a series' first step, and one event is all that some alerts wait for."""
        for status in get_args(Status):
            self.turns.labels(agent.name, status)
        for kind in _FLAG_KINDS:
            self.flags.labels(agent.name, kind)
        for code in OUTCOMES:
            self.model_failures.labels(agent.name, code)
        self.refusals.labels(agent.name, "wrong_user")
        self.tokens.labels(agent.name)
        self.cost.labels(agent.name)
        for name, tool in self._tools[agent.name].items():
            labels = (agent.name, name, tool.version)
            for outcome in ("OK", "TOOL_FAILED", "TIMEOUT"):
                self.calls.labels(*labels, outcome)
            for valid in ("true", "false"):
                self.first_passes.labels(*labels, valid)
            self.timeouts.labels(*labels)
            if tool.effect != "read":
                self.duplicates.labels(*labels)
                self.undoings.labels(agent.name, name, "failed")
                self.approvals.labels(agent.name, name, "expired")
                self.over_limit.labels(agent.name, name)

    def count(self, entries: Sequence[JournalEntry]) -> None:
        for entry in entries:
            agent = entry.about.address.agent if entry.about.address.agent in self._versions else UNKNOWN
            match entry:
                case TurnEnded():
                    self._turn(agent, entry)
                case ModelResponded(outcome="calls" | "answer"):
                    self._reply(agent, entry, entries)
                case ModelResponded() | AttemptFailed(model=str()):
                    self.model_failures.labels(agent, entry.outcome).inc()
                case AttemptFailed(outcome="TIMEOUT"):
                    self.timeouts.labels(*self._tool(agent, entry.about.tool)).inc()
                case CallAnswered():
                    self._call(agent, entry)
                case WriteChanged():
                    self._write(agent, entry)
                case ApprovalChanged():
                    self._approval(agent, entry)
                case AnswerJudged():
                    self.judged.labels(agent, entry.outcome).inc()
                case CardShown() | CardClosed() | DecisionRefused():
                    self._card(agent, entry)

    def _tool(self, agent: str, name: str | None, version: str | None = None) -> tuple[str, str, str]:
        """The model can invent names without end, so only declared ones become labels."""
        versions = self._versions.get(agent, {})
        return (agent, name, version or versions[name]) if name and name in versions else (agent, UNKNOWN, "")

    def _code(self, agent: str, tool: str, code: str) -> str:
        if code in _OWN_CODES:
            return code
        seen = self._codes[agent, tool]
        if len(seen) < CODES_PER_TOOL and _PLAIN_CODE.fullmatch(code):
            seen.add(code)
        return code if code in seen else OTHER

    def _turn(self, agent: str, entry: TurnEnded) -> None:
        spent = entry.spent
        self.turns.labels(agent, entry.outcome).inc()
        if spent.rounds:
            self.rounds.labels(agent).observe(spent.rounds)
        self.tokens.labels(agent).inc(spent.tokens)
        self.cost.labels(agent).inc(float(spent.dollars))
        for kind in {flag.kind for flag in entry.flags}:
            self.flags.labels(agent, kind).inc()

    def _reply(self, agent: str, entry: ModelResponded, same_step: Sequence[JournalEntry]) -> None:
        usage = entry.usage
        self.reply_tokens.labels(agent, "input").inc(max(usage.input_tokens - usage.cached_tokens, 0))
        self.reply_tokens.labels(agent, "cached").inc(usage.cached_tokens)
        self.reply_tokens.labels(agent, "output").inc(usage.output_tokens)
        refused = {it.about.call_id: it.outcome for it in same_step if isinstance(it, CallAnswered)}
        scope = SCOPE.get()
        to_correct = _to_correct(scope.contents if scope else ())
        for call in entry.calls:
            outcome = refused.get(call.id)
            # A call that was turned away for another reason has had no verdict on its arguments.
            if outcome in (None, "INVALID_ARGUMENTS") and call.tool not in to_correct:
                self.first_passes.labels(*self._tool(agent, call.tool), str(not outcome).lower()).inc()

    def _call(self, agent: str, entry: CallAnswered) -> None:
        if entry.outcome in _UNDOINGS and entry.tries:  # Its first answer has been counted.
            is_undone = entry.outcome == standard_results.UNDONE.outcome
            self.undoings.labels(
                *self._tool(agent, entry.about.tool)[:2], "undone" if is_undone else "failed"
            ).inc()
            return
        labels = self._tool(agent, entry.about.tool, entry.version)
        self.calls.labels(*labels, self._code(agent, labels[1], str(entry.outcome))).inc()
        is_replay = entry.view.get("replayed")
        was_admitted = entry.verdicts.get("rules") == "passed"
        if entry.tries and not is_replay and (was_admitted or entry.outcome in _RAN):
            self.seconds.labels(*labels).observe(entry.seconds)
        if entry.outcome == "TIMEOUT":
            self.timeouts.labels(*labels).inc()
        if entry.outcome == "LIMIT_EXCEEDED":
            self.over_limit.labels(*labels[:2]).inc()
        if is_replay or entry.outcome in _DUPLICATES:
            self.duplicates.labels(*labels).inc()

    def _write(self, agent: str, entry: WriteChanged) -> None:
        labels = self._tool(agent, entry.about.tool)
        if not (entry.ignored or entry.parent):
            self.writes.labels(agent, labels[1], entry.outcome).inc()
        if entry.outcome == State.UNKNOWN and entry.timed_out:
            self.timeouts.labels(*labels).inc()

    def _approval(self, agent: str, entry: ApprovalChanged) -> None:
        labels = self._tool(agent, entry.about.tool)[:2]
        self.approvals.labels(*labels, entry.outcome).inc()
        if entry.request.write.code == "LIMIT_EXCEEDED":  # It filled up while staff decided.
            self.over_limit.labels(*labels).inc()

    def _card(self, agent: str, entry: JournalEntry) -> None:
        if isinstance(entry, DecisionRefused):
            self.refusals.labels(agent, entry.outcome).inc()
        if entry.about.tool:  # A refusal names a tool where it has closed the card.
            fate = "shown" if entry.outcome == CardState.PENDING else entry.outcome
            self.confirmations.labels(agent, self._tool(agent, entry.about.tool)[1], fate).inc()


def _to_correct(contents: Sequence[JsonObject]) -> set[str]:
    """The tools whose latest calls in this turn broke their schema."""
    called: set[str] = set()
    broken: set[str] = set()
    for content in reversed(contents):
        answered = [part["functionResponse"] for part in content["parts"] if "functionResponse" in part]
        if content["role"] == "user" and not answered:
            break
        for answer in answered:
            code = answer["response"].get("error", {}).get("code")
            if code == "INVALID_ARGUMENTS" and answer["name"] not in called:
                broken.add(answer["name"])
        called.update(answer["name"] for answer in answered)
    return broken
