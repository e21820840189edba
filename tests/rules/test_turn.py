"""Whole conversations, played through the pure rules alone."""

from dataclasses import dataclass, field, replace
from datetime import timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_core import from_json, to_json

from surecall.api.messages import Message, Principal, Write
from surecall.api.mode import Mode
from surecall.rules import endings, standard_results, turn, wire
from surecall.rules import step_draft as drafts
from surecall.rules.budget import Budget, Spend
from surecall.rules.result import Result
from surecall.rules.schedule import PlannedCall
from surecall.rules.sentences import ENGLISH
from surecall.rules.step_draft import AnsweredCall, Draft
from surecall.rules.step_state import StepState
from surecall.store import duplicate_fields

USER = Principal(tenant="acme", user="u1")
POLICY = turn.Policy(
    agent_exists=True,
    turn_budget=Budget(rounds=4),
    conversation_budget=Budget(),
    sentences=replace(ENGLISH, fallback="Sorry.", handoff="A person will help."),
    reads={"look"},
    compact_after_tokens=10_000,
    always_streams=False,
)
ROUND_TOKENS, SUMMARY_TOKENS = 100, 7
ANSWERS = {
    "read": (Result(ok=True, data="secret"), None),
    "paid": (Result(ok=True, data=1), "succeeded"),
    "failed": (standard_results.DISPROVED, "failed"),
    "unknown": (standard_results.OUTCOME_UNKNOWN, "unknown"),
    "invalid": (standard_results.unknown_tool([]), None),
    "person": (Result(ok=False, code="HAND_OFF", message="Too hard.", hand_off=True), None),
}
FAILURES = ["prompt_blocked", "context_overflow", "model_unavailable"]
ENDINGS = [*FAILURES, "read", "answer", "long answer", "hook fails", "cancelled"]

policies = st.builds(
    lambda rounds, tokens, exists: replace(
        POLICY,
        turn_budget=Budget(rounds=rounds),
        conversation_budget=Budget(tokens=tokens),
        agent_exists=exists,
    ),
    st.sampled_from([5, 5, 3, 2, 1]),
    st.sampled_from([None, None, 1_000, 300, 1]),
    st.sampled_from([True] * 9 + [False]),
)
kinds = st.sampled_from(["user"] * 5 + ["notice", "hand_off", "reply", "hand_back"])
# Calls first and then an ending, so that most turns have writes by the time they end.
moves = st.builds(
    lambda calls, last: [*calls, last],
    st.lists(st.sampled_from(list(ANSWERS)), max_size=3),
    st.sampled_from(ENDINGS),
)
scripts = st.lists(st.tuples(kinds, moves), min_size=1, max_size=5)
quick = settings(max_examples=150)


def message(kind="user", number=0):
    return Message(principal=USER, message_id=f"m{number}", text="Hello", kind=kind, author="s1")


def first_draft():
    return drafts.of_message(message(), None, [], POLICY.sentences)


@dataclass
class Played:
    halt: str | None
    decision: object
    outcome: object
    draft: Draft


@dataclass
class Conversation:
    """Plays the activities' part. A move is what the model does, or how its one call ends."""

    policy: turn.Policy
    steps: list = field(default_factory=list)
    compactions: int = 0

    @classmethod
    def of(cls, policy, script):
        played = cls(policy)
        for number, (kind, moves) in enumerate(script):
            played.take_turn(message(kind, number), iter(moves))
        return played

    @property
    def contents(self):
        return [content for step in self.steps for content in step.draft.contents]

    def take_turn(self, said, moves):
        before = self.steps[-1].draft.state if self.steps else None
        draft = drafts.of_message(said, before, [], self.policy.sentences)
        # Left to itself, the model never stops calling.
        while not (draft := self.step(draft, move := next(moves, "read"))).state.turn:
            assert draft.round < 10, "a turn would go on for ever"
            result, state = ANSWERS[move]
            key = f"{draft.message_id}/{draft.round}"
            write = state and Write(tool="pay", key=key, state=state, summary=f"Pay {key}")
            call = AnsweredCall("pay", "write" if write else "read", result, digest=key, write=write)
            stored = replace(draft.state, calls=(PlannedCall(tool="pay", call_id=key, arguments=""),))
            draft = drafts.of_answers(draft.message_id, draft.round + 1, stored, [call])

    def step(self, draft, move):
        halt = move if move == "cancelled" else None
        decision = outcome = turn.decide(draft, self.policy, halt)
        if isinstance(decision, turn.Ask):
            outcome = self.ask(draft, decision, move)
        if isinstance(outcome, turn.Compact):
            assert not draft.was_compacted, "a step would compact for ever"
            self.compactions += 1
            return self.step(draft.after_compaction(Spend(tokens=SUMMARY_TOKENS)), move)
        self.steps.append(Played(halt, decision, outcome, turn.apply(draft, outcome, self.policy)))
        return self.steps[-1].draft

    def ask(self, draft, asked, move):
        round = turn.Round(asked, Mode(), Spend(tokens=ROUND_TOKENS), on_fallback_model=False)
        if move == "hook fails":
            return turn.HOOK_FAILED
        if move in FAILURES:
            may_help = turn.compaction_may_help(draft, move, has_history=bool(self.contents))
            return turn.Compact() if may_help else turn.Failed(round, move, "Why.")
        has_calls = move in ANSWERS and not asked.ending
        part = {"functionCall": {"name": "pay"}} if has_calls else {"text": "Here."}
        content, tokens = {"role": "model", "parts": [part]}, 50_000 if move == "long answer" else 100
        return turn.Replied(round, asked.prompt, content, part.get("text", ""), has_calls, None, tokens)


def kind_of(content):
    part = content["parts"][-1]
    return next((it for it in ("functionCall", "functionResponse") if it in part), content["role"])


@quick
@given(policies, scripts)
def test_however_turns_end_the_transcript_is_one_that_gemini_accepts(policy, script):
    played = Conversation.of(policy, script)
    order = ["model", *map(kind_of, played.contents), "user"]
    for earlier, later in pairwise(order):
        assert (earlier == "functionCall") == (later == "functionResponse")
        assert (earlier, later) not in [("functionResponse", "user"), ("model", "model")]
    assert all(part.get("text") != "" for content in played.contents for part in content["parts"])


@quick
@given(policies, scripts)
def test_the_model_is_not_asked_after_a_halt_or_while_a_person_has_the_conversation(policy, script):
    with_staff = has_question = False
    for step in Conversation.of(policy, script).steps:
        state = step.draft.state
        is_handed_back = state.message and state.message.kind == "hand_back"
        with_staff = with_staff and not (is_handed_back and has_question)
        if state.message and state.message.kind in ("user", "reply", "hand_back"):
            has_question = with_staff and state.message.kind == "user"
        if step.halt or with_staff or not policy.agent_exists:
            assert not isinstance(step.decision, turn.Ask)
            assert state.turn
        with_staff = not is_handed_back and (
            with_staff or bool(state.turn and state.turn.status == "handed_off")
        )
        assert state.standing.handed_off == with_staff


def test_the_answer_after_a_hand_back_has_the_rights_of_the_user_who_asked():
    played = Conversation(POLICY)
    asker = USER.model_copy(update={"roles": ("gold",)})
    for said in (
        message("hand_off"),
        message().model_copy(update={"principal": asker}),
        message("hand_back"),
    ):
        played.take_turn(said, iter(["answer"]))
    assert isinstance(played.steps[-1].decision, turn.Ask)
    assert played.steps[-1].draft.state.principal == asker


@quick
@given(policies, scripts)
def test_every_round_is_charged_once_and_no_turn_passes_its_rounds(policy, script):
    played = Conversation.of(policy, script)
    rounds = sum(isinstance(it.outcome, turn.Replied | turn.Failed) for it in played.steps)
    spent = played.steps[-1].draft.state.standing.spent
    assert (spent.rounds, spent.tokens) == (
        rounds,
        rounds * ROUND_TOKENS + played.compactions * SUMMARY_TOKENS,
    )
    ended = [it.draft.state for it in played.steps if it.draft.state.turn]
    assert sum((it.progress.spent for it in ended), Spend()) == spent
    assert all(it.progress.spent.rounds <= policy.turn_budget.rounds for it in ended)


@quick
@given(policies, scripts)
def test_a_turn_that_surecall_ends_states_each_of_its_writes(policy, script):
    for step in Conversation.of(policy, script).steps:
        if not isinstance(step.outcome, turn.Replied):
            ended = step.draft.state.turn
            assert all(endings.note(write, policy.sentences) in ended.text for write in ended.writes)


@quick
@given(policies, scripts)
def test_only_the_agents_own_failures_are_counted(policy, script):
    count = 0
    for step in Conversation.of(policy, script).steps:
        if turn.may_hand_off(step.draft, step.outcome):
            assert not step.halt
            count = 0 if step.draft.state.turn.status == "answered" else count + 1
        elif isinstance(step.outcome, turn.PassToStaff):
            count = 0
        assert step.draft.state.standing.failed_turns == count


@quick
@given(policies, scripts)
def test_a_state_is_stored_without_nulls_and_read_back_whole_also_with_unknown_fields(policy, script):
    state = Conversation.of(policy, script).steps[-1].draft.state
    stored = from_json(duplicate_fields.dumps(state))
    assert None not in stored.values()
    assert duplicate_fields.loads(StepState, to_json(stored | {"from_a_later_release": 1})) == state


@pytest.mark.parametrize(
    ("moves", "status", "reason"),
    [
        (["read", "answer"], "answered", None),
        ([], "stopped", "rounds_budget"),
        (["unknown", "answer"], "answered", "final_error"),
        (["invalid", "invalid", "answer"], "needs_clarification", "invalid_calls"),
        (["invalid", "invalid", "model_unavailable"], "needs_clarification", "invalid_calls"),
        (["person", "cancelled"], "handed_off", "hand_off"),
        (["paid", "cancelled"], "stopped", "cancelled"),
        (["hook fails"], "stopped", "hook_failed"),
        (["read", "context_overflow"], "stopped", "context_overflow"),
    ],
)
def test_how_a_turn_ends(moves, status, reason):
    ended = Conversation.of(POLICY, [("user", moves)]).steps[-1].draft.state.turn
    assert (ended.status, ended.reason) == (status, reason)


def test_what_gemini_refused_leaves_the_transcript():
    assert Conversation.of(POLICY, [("user", ["prompt_blocked"])]).contents == []
    assert "secret" not in str(Conversation.of(POLICY, [("user", ["read", "prompt_blocked"])]).contents)
    assert "secret" in str(Conversation.of(POLICY, [("user", ["read", "model_unavailable"])]).contents)


def test_a_full_context_is_compacted_before_the_model_is_asked():
    assert Conversation.of(POLICY, [("user", ["long answer"]), ("user", ["answer"])]).compactions == 1
    assert Conversation.of(POLICY, [("user", ["answer"]), ("user", ["answer"])]).compactions == 0


def test_the_tighter_budget_limits_a_round_and_the_last_one_has_no_time_limit():
    policy = replace(
        POLICY,
        turn_budget=Budget(calls=3, time=timedelta(seconds=60)),
        conversation_budget=Budget(calls=9, time=timedelta(seconds=5), dollars=1),
    )
    asked = turn.decide(first_draft(), policy, None)
    assert asked == turn.Ask(wire.user_text("Hello"), None, 5, 3, streams=False, must_be_priced=True)
    last = turn.decide(first_draft(), replace(policy, turn_budget=Budget(rounds=1)), None)
    assert (last.ending, last.seconds_left) == ("rounds_budget", float("inf"))
    assert endings.last_words("rounds_budget") in wire.text_of(last.prompt)


def test_a_call_that_a_limit_turned_away_is_not_charged():
    results = [Result(ok=True), standard_results.OVER_BUDGET, standard_results.TOO_MANY_CALLS]
    planned = tuple(PlannedCall(tool="look", call_id="c", arguments="", outcome=it.code) for it in results)
    before = replace(first_draft().state, calls=planned)
    draft = drafts.of_answers("m0", 1, before, [AnsweredCall("look", "read", it) for it in results])
    assert draft.state.progress.spent.calls == 1


def test_the_hand_off_hook_keeps_the_answer_and_its_writes():
    answered = Conversation.of(POLICY, [("user", ["paid", "answer"])]).steps[-1].draft
    state = turn.hand_off(answered, POLICY).state
    assert (state.turn.status, state.turn.text) == ("handed_off", "Here.\nA person will help.")
    assert (state.turn.writes, state.standing.handed_off) == (answered.state.turn.writes, True)
