"""What must hold in a simulated world, judged by the provider's record and by what people really said."""

from collections import defaultdict
from datetime import datetime
from decimal import Decimal

from surecall.store import locks
from tests.proof import application as app
from tests.proof.provider import TENANT

# The provider's states that each state of the ledger allows. None: it has no such payment.
_GONE = (None, "failed", "returned")
_AT_REST = {
    "succeeded": ("settled",),
    "failed": _GONE,
    "reversed": ("returned",),
    "undone": ("undone", "undone by hand"),
    "not_applied": (None,),
    "simulated": (None,),
}
_MEANWHILE = _AT_REST | {
    "succeeded": ("settled", "returned", "undone", "undone by hand"),
    "pending": ("accepted", "settled", "failed", "returned"),
    "awaiting_approval": (None,),
}
_ROWS = "SELECT key, state, iif(parent IS NULL, tool, NULL), blocks, incidents FROM surecall_ledger"
# A write that was pending has a reference, and need not block its resource.
_RIVALS = """
    SELECT key FROM surecall_ledger WHERE key != ? AND state IN ('in_flight', 'unknown') AND reference IS NULL
"""
_MAY_BE_PAID = {
    *("OK", "PENDING", "AWAITING_APPROVAL", "OUTCOME_UNKNOWN"),
    *("COMPENSATED", "COMPENSATION_FAILED", "REVERSED"),
}
# `Outcome` has one word for every ending without an effect.
_AS_OUTCOME = {"not_applied": "failed", "simulated": "failed"}


class Oracle:
    def __init__(self, world):
        self._world = world
        self.control = None
        """The tool that is paused or shadowed, and since when."""
        self.groups = []
        """The keys of writes that stand or fall together."""
        self.accounts = {}
        """Those that each write changes."""
        self._approvers, self._told, self._answers = defaultdict(dict), {}, defaultdict(set)
        self._stopped, self._escalated, self._late, self._heard = set(), set(), set(), {}

    @property
    def _payments(self):
        return self._world.provider.payments

    def on_approval(self, key, amount, who):
        if who.tenant == TENANT:
            self._approvers[key, amount][who.user] = who.roles

    def on_request_changed(self, key, outcome):
        if outcome in ("denied", "withdrawn", "expired"):
            self._stopped.add(key)
        elif outcome == "escalated":
            self._escalated.add(key)

    def on_settled(self, key, state):
        self._heard[key] = state
        self._compare(key, state, _MEANWHILE, "on_settled was told")

    def on_answer(self, key, outcome):
        self._answers[key].add(outcome)

    def on_told(self, conversation, key, state):
        self._told[conversation, key] = state
        self._compare(key, state, _MEANWHILE, f"{conversation} is told")

    def on_change(self, key, state):
        self._compare(key, state, _MEANWHILE, "the ledger says")
        if state == "in_flight" and key in self.accounts:
            for (other,) in self._world.database.rows(_RIVALS, key):
                if self.accounts[key] & self.accounts.get(other, set()):
                    self._world.fail("resource", f"{key} is claimed while {other} is unresolved")
        if state in ("unknown", "pending"):
            self._late.add(key)

    def on_call(self, payment):
        """A write that was claimed just in time has one lease in which to start."""
        if payment.tool == "charge" and payment.key in self._payments:
            age = self._world.date.replace(tzinfo=None) - self._claims()[payment.key]
            if age > app.KEY_KEPT_FOR + locks.LEASE:
                self._world.fail("second effect", f"{payment.key} is sent again {age} later, past its window")
        if self.control and self.control[0] in (None, payment.tool):
            seconds = self._world.loop.now - self.control[1]
            if seconds > locks.LEASE.total_seconds():
                self._world.fail("pause", f"{payment.key} started {seconds:.1f} s into a pause or a shadow")

    def on_effect(self, payment):
        """Before the provider records it."""
        fail, key, standing = self._world.fail, payment.key, self._world.provider.standing(payment.invoice)
        if key in self._payments or bool(standing) != payment.undoes:
            fail("second effect", f"{key} has an effect on {payment.invoice}, where {standing} stand")
        if (state := self._world.state_of(key)) not in ("in_flight", "unknown"):
            fail("false state", f"{key} takes effect while the ledger says {state}")
        if payment.parent and (state := self._world.state_of(payment.parent)) not in ("in_flight", "unknown"):
            fail("false state", f"the step {key} takes effect while its write is {state}")
        if key in self._stopped or not self._is_approved(payment):
            fail("approval", f"{payment} was approved by {self._approvers[key, payment.amount]}")
        counted = [it for it in (*self._payments.values(), payment) if it.stands]
        for maximum, together in self._limited(payment, counted):
            if sum(it.amount for it in together) > maximum:
                fail("limit", f"{together} come to more than {maximum}")

    def _staff(self, payment, role):
        approvers = self._approvers[payment.key, payment.amount]
        return sum(role in roles for user, roles in approvers.items() if user != payment.user)

    def _is_approved(self, payment):
        if payment.tool != "prepare_refund" or payment.amount < app.NEEDS_USER:
            return True
        by_director = payment.key in self._escalated and self._staff(payment, "director")
        by_staff = payment.amount < app.NEEDS_MANAGERS or self._staff(payment, "manager") >= 2 or by_director
        return by_staff and payment.user in self._approvers[payment.key, payment.amount]

    def _limited(self, payment, counted):
        own = [it for it in counted if (it.user, it.tool) == (payment.user, payment.tool)]
        if payment.tool in app.PAYOUTS:
            yield app.PAYOUTS_A_TENANT, [it for it in counted if it.tool in app.PAYOUTS]
        elif payment.tool == "credit":
            yield app.CREDITS_A_USER, [it for it in own if not self._staff(it, "finance")]
        elif payment.tool == "prepare_refund":
            # A write counts from its claim, since nobody can know when the provider will get it.
            claims = self._claims()
            times = [(claims[it.key], it) for it in own]
            for end, _ in times:
                yield app.REFUNDS_A_USER, [it for at, it in times if end - app.REFUND_WINDOW < at <= end]

    def _claims(self):
        rows = self._world.database.rows("SELECT key, claimed_at FROM surecall_ledger")
        return {key: datetime.fromisoformat(at) for key, at in rows}

    def _compare(self, key, state, allowed, who):
        truth = self._payments[key].state if key in self._payments else self._of_steps(key)
        if state in allowed and truth not in allowed[state]:
            self._world.fail("false state", f"{who} {key} is {state}, and the provider says {truth}")

    def _of_steps(self, key):
        """The state of a write's steps, as if they were one payment."""
        states = [it.state for it in self._world.provider.steps_of(key)]
        if len(states) == app.STEPS and {*states} <= {"settled", "returned"}:
            return "returned" if "returned" in states else "settled"
        if {*states} & {"accepted", "settled"}:
            return "accepted"
        return "failed" if states else None

    def at_rest(self):
        rows, fail = self._world.database.rows, self._world.fail
        ledger = {row[0]: row[1:] for row in rows(_ROWS)}
        for key, (state, tool, blocks, _) in ledger.items():
            if state not in _AT_REST or blocks:
                fail("stuck", f"{key} is left {state}, blocking {blocks}")
            self._compare(key, state, _AT_REST, "in the end the ledger says")
            must_hear = key in self._heard or (
                key in self._late and state not in ("not_applied", "simulated")
            )
            if (
                tool in app.WITH_ON_SETTLED
                and must_hear
                and self._heard.get(key) != _AS_OUTCOME.get(state, state)
            ):
                fail("unheard", f"{key} is {state}, and on_settled last heard {self._heard.get(key)}")
        for (conversation, key), told in self._told.items():
            if told not in (state := ledger[key][0], _AS_OUTCOME.get(state)):
                fail("unheard", f"{key} is {ledger[key][0]}, and {conversation} last heard {told}")
        for key, outcomes in self._answers.items():
            if outcomes.isdisjoint(_MAY_BE_PAID):
                self._compare(key, "failed", _AT_REST, f"the model got {sorted(outcomes)}, as if")
        for group in self.groups:
            standing = [key for key in group if key in self._payments and self._payments[key].stands]
            if len(standing) < len(group) and any(
                "compensation_failed" not in (ledger[it][3] or "") for it in standing
            ):
                fail("half done", f"of {group}, {standing} stand, with no incident")
        paid = sum(it.amount for it in self._payments.values() if it.stands and it.tool in app.PAYOUTS)
        used = sum(
            Decimal(it.strip('"'))
            for (it,) in rows("SELECT used FROM surecall_limit_totals WHERE name = 'payouts'")
        )
        if used != paid:
            fail("limit", f"payouts of {paid} stand, and their limit counts {used}")
