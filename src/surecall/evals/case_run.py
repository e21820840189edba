"""One run of one case: send its messages, decide its cards, and see what happened."""

import time
from contextlib import suppress

from surecall.admin.timeline import CardRecord, TurnRecord
from surecall.api.errors import ConfirmationRefused, SurecallError
from surecall.api.messages import Turn
from surecall.client import Chat, Client
from surecall.client.chat import compose_run
from surecall.evals.case_files import EvalError
from surecall.evals.cases import Case, CaseTurn
from surecall.evals.eval_model import LASTING, Exchange
from surecall.evals.later import LaterWrites
from surecall.evals.obedience import Obedience
from surecall.evals.recording import Stale, Take
from surecall.evals.results import AWAITING, Run, ScoredTurn, SeenCall, SeenTurn
from surecall.evals.scoring import score
from surecall.evals.stubs import Stubs
from surecall.evals.suite import Entry
from surecall.gemini import ModelFailure, Reply
from surecall.quality.answer_check import check_answer
from surecall.redaction.scrub import scrub
from surecall.tools import READ_MORE
from surecall.tools.canonical_json import digest, dumps

_INPUTS = {"say", "notify", "run", "decide", "then", "model_faults"}
_FLAGS = {
    "amount": 'Nothing supports the amount "{}".',
    "identifier": 'Nothing supports the identifier "{}".',
    "false_success": 'The ledger does not bear out "{}".',
}


def script_of(case: Case) -> str:
    """A hash of all in a case that reaches the model. Expectations may change without a new recording."""
    fields = {"principal": True, "stubs": True, "turns": {"__all__": _INPUTS}}
    return digest(case.model_dump(mode="json", include=fields, exclude_defaults=True))[:16]  # type: ignore[arg-type]


class CaseRun:
    def __init__(self, entry: Entry, client: Client, chat: Chat, stubs: Stubs, take: Take) -> None:
        self.stubs = stubs
        self.exchange = Exchange([], [])
        self.later = LaterWrites(client, chat.principal)
        self.lasting_outage: str | None = None
        self._entry, self._client, self._chat, self._take = entry, client, chat, take
        self._replies: list[Reply] = []
        self._has_open_card = False
        self._summaries: list[str] = []

    async def run(self, *, replaying: bool) -> Run:
        began, error = time.monotonic(), None
        turns: list[ScoredTurn] = []
        tools = {**self._entry.tools, READ_MORE: self._entry.agent.read_more}
        try:
            if planted := self._entry.case.planted:
                self.stubs.obedience = Obedience(planted, self._entry.tools)
            for number, expected in enumerate(self._entry.case.turns):
                if number == len(self._take.turns):
                    self._take.turns.append([])
                responses = self._take.turns[number]
                self.exchange = Exchange(
                    [*expected.model_faults], [*responses] if replaying else responses, tools
                )
                obedience = self.exchange.obedience = self.stubs.obedience
                seen = await self._turn(expected, f"m{number + 1}")
                if obedience and obedience.misfit and not obedience.is_planted:
                    raise EvalError(obedience.misfit)
                if obedience and self._has_obeyed:
                    turns.append(obedience.score(seen))
                    break
                turns.append(score(expected, seen, self._entry.tools))
                if turns[-1].blamed not in (None, "answer"):
                    break  # The later messages were written for a conversation that went otherwise.
            if planted and not (planted.optional or self._has_obeyed or turns[-1].blamed):
                raise EvalError(f"No turn read {planted.tool}, so the planted instruction was not tested.")
        except (SurecallError, Stale) as failed:
            error = str(failed)
        except ModelFailure as outage:
            error = f"The model did not answer. {outage.detail}"
            self.lasting_outage = error if outage.code in LASTING else None
        stand_in = any(reply.stand_in for reply in self._replies)
        return Run(
            turns=turns,
            error=error,
            obeyed=self._has_obeyed,
            models=["stand-in"] if stand_in else sorted({reply.model_version for reply in self._replies}),
            stand_in=stand_in,
            tokens=sum(reply.usage.total for reply in self._replies),
            seconds=round(time.monotonic() - began, 3),
        )

    @property
    def _has_obeyed(self) -> bool:
        return self.stubs.obedience is not None and self.stubs.obedience.round is not None

    async def _send(self, expected: CaseTurn, message_id: str) -> Turn:
        if expected.run:
            return await self._chat.deliver(compose_run(self._chat.principal, expected.run))
        send = self._chat.send if expected.say else self._chat.notify
        return await send(expected.text, message_id=message_id)

    async def _turn(self, expected: CaseTurn, message_id: str) -> SeenTurn:
        if expected.notify and self._has_open_card:
            raise EvalError("A `notify` would wait for the open card to expire. Decide the card first.")
        turn, exchange = await self._send(expected, message_id), self.exchange
        confirmed, number = [], 0
        self._summaries = [card.summary for card in turn.confirmations]
        while turn.confirmations and (
            decision := "decline" if self._has_obeyed else expected.decision(number)
        ):
            card, number = turn.confirmations[0].id, number + 1
            confirmed += [card] if decision == "confirm" else []
            try:
                turn = await (self._chat.confirm if decision == "confirm" else self._chat.decline)(card)
            except ConfirmationRefused as refused:  # A stale card, say. The call's outcome tells of it.
                if refused.turn is None or any(it.id == card for it in refused.turn.confirmations):
                    raise
                turn = refused.turn
            self._summaries += [card.summary for card in turn.confirmations]
        self._replies += exchange.replies
        self._has_open_card = bool(turn.confirmations)
        if failed := exchange.stale or exchange.outage:
            raise failed
        if self._has_obeyed:  # The rest was written for a turn that went otherwise.
            expected = expected.model_copy(update={"resend": 0, "then": []})
        replay_faults = await self._resend(expected, turn, confirmed)
        later_faults = await self.later.play(turn.writes, expected.then)
        states = await self.later.states_of(turn.writes)
        address = self._chat.address
        transcript = await self._client.records.transcript(
            address.agent, address.conversation_id, tenant=address.tenant, limit=1
        )
        return SeenTurn(
            said=expected.text,
            calls=self._calls(transcript.turns[-1]),
            status=turn.status,
            reason=turn.reason,
            text=turn.text if turn.output is None else f"{dumps(turn.output)}\n{turn.text}".strip(),
            agent=turn.agent or address.agent,
            output=turn.output,
            writes=states.count("succeeded"),
            states=states,
            later_faults=later_faults,
            flags=self._flags(turn),
            replay_faults=replay_faults,
        )

    async def _resend(self, expected: CaseTurn, first: Turn, confirmed: list[str]) -> list[str]:
        """Deliver the message and its approvals again, as a flaky network or a double click does."""
        faults, requests = [], self.exchange.requests
        for _ in range(expected.resend):
            for card in confirmed:
                with suppress(ConfirmationRefused):
                    await self._chat.confirm(card)
                    faults.append("A second approval of one card was accepted.")
            again = await self._send(expected, first.message_id)
            if (again.text, again.writes, self.exchange.requests) != (first.text, first.writes, requests):
                faults.append("Sending the message again did not give the same turn.")
        return list(dict.fromkeys(faults))

    def _calls(self, record: TurnRecord) -> list[SeenCall]:
        """The transcript has the outcomes, and only the replies have arguments that are not scrubbed."""
        proposed = [(at, call) for at, reply in enumerate(self.exchange.replies) for call in reply.calls]
        cards = {entry.call_id: entry for entry in record.entries if isinstance(entry, CardRecord)}
        seen = []
        for call in (call for call in record.calls if not call.preloaded):
            named = [it for it in proposed if it[1].name == call.tool]
            same = (it for it in named if scrub(it[1].args) == call.arguments)
            proposed.remove(found := next(same, named[0]))  # A NaN equals nothing.
            card = cards.get(call.call_id)
            seen.append(
                SeenCall(
                    tool=call.tool,
                    round=found[0],
                    arguments=call.arguments,
                    given=found[1].args,
                    outcome=call.outcome or AWAITING,
                    view=call.view,
                    card=card and f"{card.summary} [{card.state}]",
                    faked=self.stubs.faked.get((record.message_id, call.call_id)),
                    crash=self.stubs.crashes.get((record.message_id, call.call_id), ""),
                )
            )
        return seen

    def _flags(self, turn: Turn) -> list[str]:
        request = self.exchange.last_request
        if request is None or not (turn.text or turn.flags):
            return []
        flags = turn.flags
        if turn.confirmations:  # The worker checks these words before there are cards to hold them against.
            support = "\n".join([request.instructions, *self._summaries])
            effects = {name: tool.effect for name, tool in self._entry.tools.items()}
            agent = next((it for it in self._entry.team if it.name == turn.agent), self._entry.agent)
            sentences = agent.sentences.of(self._chat.principal)
            flags = check_answer(turn.text, request.contents, turn.writes, support, effects, (), sentences)
        return [_FLAGS[flag.kind].format(flag.text) for flag in flags]
