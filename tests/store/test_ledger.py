"""The ledger's functions, driven in any order by workers that pause, die and wake, against what was paid."""

import itertools
from collections import Counter
from contextlib import closing
from datetime import timedelta

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from surecall.api.messages import Address
from surecall.rules.ledger import UNRESOLVED, Event, State
from surecall.store import ledger, repeats, schema_version, tables
from surecall.store.database import Database
from surecall.store.sealed import Proposal, WriteRequest
from surecall.testing.harness import USER

ADDRESS = Address(agent="payments", tenant="acme", conversation_id="c1")
INTENTS = st.sampled_from(["plain", "retry_safe"])
PICK = st.integers(0, 5)
EXAMPLES = itertools.count()


class Ledger(RuleBasedStateMachine):
    """Both intents share one resource."""

    def __init__(self, tx):
        super().__init__()
        self.tx, self.resource = tx, f"order-{next(EXAMPLES)}"
        self.intents = {}
        self.calls = []  # Claims whose request has not reached the provider yet.
        self.reports = []  # Findings that have not reached the ledger yet.
        self.paid = Counter()
        self.entries = {}
        self.is_retry = {}

    @initialize(intent=INTENTS, lost=st.sampled_from([None, Event.SUCCESS, Event.NO_EFFECT]))
    def begin_with_a_lost_reply(self, intent, lost):
        """The cases that matter start from an unknown write, which few random walks would reach."""
        if lost:
            self.claim(intent)
            self.reach_the_provider(0, lost, heard=False)
            self.report(0, acknowledged=True)

    def teardown(self):
        """Every lease lapses, and every finding arrives in the end."""
        if self.keys_in(State.IN_FLIGHT):
            self.let_the_lease_lapse()
        while self.reports:
            self.report(0, acknowledged=True)
            self.the_ledger_agrees_with_the_provider()

    @rule(intent=INTENTS)
    def claim(self, intent):
        name = f"{self.resource}/{intent}"
        proposal = Proposal(
            address=ADDRESS,
            principal=USER,
            message_id="m1",
            call_id="1",
            tool="pay",
            resource=self.resource,
            intent=name,
            generation=repeats.place_of(self.tx, [name])[1],
        )
        entry = ledger.look(self.tx, proposal.key)
        survey = ledger.survey(self.tx, proposal)
        if is_retry := bool(entry and entry.state is State.UNKNOWN and intent == "retry_safe"):
            claimed = ledger.claim_again(self.tx, entry, "holder")
            assert claimed
        else:
            # Also where the survey says no, as a worker does that was paused after its survey.
            request = WriteRequest(proposal=proposal, origin="o", summary="Pay", has_on_settled=False)
            claimed = ledger.claim(self.tx, "c1", request, "holder")
            assert bool(claimed) == (not survey.is_started and survey.blocker is None)
        if claimed:
            self.intents[claimed.key] = intent
            self.calls.append(claimed)
            self.is_retry[claimed.key, claimed.fence] = is_retry

    @precondition(lambda self: self.calls)
    @rule(
        pick=PICK,
        event=st.sampled_from([Event.SUCCESS, Event.REJECTION, Event.NO_EFFECT]),
        heard=st.booleans(),
    )
    def reach_the_provider(self, pick, event, heard):
        call = self.calls.pop(pick % len(self.calls))
        if event is Event.SUCCESS and not (self.intents[call.key] == "retry_safe" and self.paid[call.key]):
            self.paid[call.key] += 1
        self.reports.append((call.key, event if heard else Event.DOUBT, call.fence))

    @precondition(lambda self: self.reports)
    @rule(pick=PICK, acknowledged=st.booleans())
    def report(self, pick, acknowledged):
        key, event, fence = found = self.reports[pick % len(self.reports)]
        entry = ledger.report(
            self.tx, key, ledger.Finding(event, fence=fence, is_retry=self.is_retry[key, fence])
        )
        assert event is not Event.SUCCESS or entry.state is State.SUCCEEDED
        if acknowledged:
            self.reports.remove(found)

    def keys_in(self, state):
        return [key for key, entry in self.entries.items() if entry.state is state]

    @precondition(lambda self: self.keys_in(State.IN_FLIGHT))
    @rule()
    def let_the_lease_lapse(self):
        (key,) = self.keys_in(State.IN_FLIGHT)
        past = self.tx.now() - timedelta(seconds=1)
        self.tx.execute(tables.ledger.update().where(tables.ledger.c.key == key).values(lease_until=past))
        assert key in ledger.due(self.tx, ["payments"], 10_000)
        assert ledger.look(self.tx, key).state is State.UNKNOWN

    @precondition(lambda self: self.keys_in(State.UNKNOWN))
    @rule()
    def reconcile(self):
        """An honest reconciler. What it finds may be reported much later."""
        (key,) = self.keys_in(State.UNKNOWN)
        if self.paid[key]:
            self.reports.append((key, Event.SUCCESS, self.entries[key].fence))
        elif all(call.key != key for call in self.calls):
            self.reports.append((key, Event.DISPROOF, self.entries[key].fence))

    @invariant()
    def the_ledger_agrees_with_the_provider(self):
        self.entries = {key: ledger.peek(self.tx, key) for key in self.intents}
        for key, entry in self.entries.items():
            if entry.state not in UNRESOLVED:
                assert self.paid[key] == (entry.state is State.SUCCEEDED)
            if entry.state in (State.FAILED, State.NOT_APPLIED):
                assert all(call.key != key for call in self.calls), "it could still be paid"
        assert max(Counter(self.intents[key] for key in self.paid.elements()).values(), default=0) <= 1
        assert sum(entry.state in UNRESOLVED for entry in self.entries.values()) <= 1


def test_no_order_of_events_pays_twice_or_loses_a_payment(database_url):
    with closing(Database(database_url)) as database:
        schema_version.upgrade(database)
        with database.transaction() as tx:
            if not tx.is_sqlite:
                tx.connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout=0")
            run_state_machine_as_test(
                lambda: Ledger(tx), settings=settings(max_examples=60, stateful_step_count=20)
            )
