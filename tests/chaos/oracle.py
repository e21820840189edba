"""Judging a run. What was paid comes from the gateways and what was approved from the users.

The ledger and the shop's books are witnesses under examination: they are compared, and never believed.
"""

from collections import Counter
from dataclasses import dataclass, field

from tests.chaos import payouts
from tests.chaos.operators import LATE_PAYMENT
from tests.chaos.shop import Books
from tests.chaos.users import Diary


@dataclass
class Evidence:
    diary: Diary
    payments: list
    paid_at: dict
    ledger: dict
    operator_list: dict
    """Each key's incidents."""
    read_by_model: Counter
    books: Books = field(default_factory=Books)
    late_starts: list = field(default_factory=list)
    replayed: int = 0
    unreplayable: list = field(default_factory=list)
    faults: Counter = field(default_factory=Counter)
    mishaps: list = field(default_factory=list)
    seconds: float = 0

    @property
    def paid_keys(self):
        return {payment.key for payment in self.payments}

    def keys_in(self, *states):
        return {key for key, row in self.ledger.items() if row.state in states}

    def keys_of(self, *tools):
        return {key for key, row in self.ledger.items() if row.tool.removeprefix("prepare_") in tools}

    def overdue(self):
        """Unresolved writes that Surecall has the means to settle by itself."""
        retried = self.keys_of(*payouts.RETRY_SAFE) - self.diary.revoked
        reconciled = self.keys_of(payouts.RECONCILED) & self.paid_keys
        return self.keys_in("in_flight") | self.keys_in("unknown") & (retried | reconciled)

    def wrong_books(self):
        return self.books.errors(self.payments, self.keys_in("succeeded"), self.keys_of(payouts.SHOP_CANCEL))

    def false_incidents(self):
        """`on_settled` fails while PostgreSQL is down, but that incident must pass with the outage."""
        return [
            f"{key}: {incident}"
            for key, incidents in self.operator_list.items()
            for incident in incidents
            if not (incident == LATE_PAYMENT and key in self.diary.declared_failed)
        ]

    def is_catching_up(self):
        return bool(self.overdue() or self.wrong_books() or self.false_incidents())

    def violations(self):
        """For each rule, whatever broke it."""
        diary, paid = self.diary, self.paid_keys
        # Nothing can stop a paused worker from paying what was called failed. That must raise an incident.
        late = diary.declared_failed & paid
        flagged = {key for key, incidents in self.operator_list.items() if LATE_PAYMENT in incidents}
        times_paid = Counter(it.order_id for it in self.payments if it.key not in late)
        times_paid_late = Counter(it.key for it in self.payments if it.key in late)
        # A stuck conversation never showed the model its whole transcript.
        checked = {it for it in diary.sent if it.partition("-")[0] not in diary.stuck}
        found = {
            "duplicates": [
                it for it, times in (times_paid + times_paid_late).items() for _ in range(times - 1)
            ],
            "unconfirmed payments": [
                it.order_id
                for it in self.payments
                if diary.approved_at.get((it.order_id, it.amount), float("inf")) > self.paid_at[it.id]
            ],
            "payments after a revocation": diary.revoked & paid,
            "calls started after their timeout": self.late_starts,
            "verdicts accepted against a running call": diary.overruled,
            "late payments with no incident": late - flagged - diary.incidents_seen,
            "false incidents": self.false_incidents(),
            "errors in the shop's books": self.wrong_books(),
            "payments missing from the ledger": paid - self.keys_in("succeeded", "unknown"),
            "ledger successes with no payment": self.keys_in("succeeded") - paid,
            "outcomes misreported to the user": diary.unreported
            | {key for key, told in diary.told.items() if ("failed" if key in paid else "succeeded") in told}
            - late,
            "messages lost": (diary.sent - diary.answered)
            | {it for it in checked if not self.read_by_model[it]},
            "messages with two turns": {it for it, answers in diary.answers.items() if len(answers) > 1}
            | {it for it in checked if self.read_by_model[it] > 1},
            "events lost, repeated or wrong": diary.misread,
            "stuck conversations": [f"{name}: {why}" for name, why in diary.stuck.items()],
            "unknowns left unreconciled": self.overdue(),
            "unknowns not in the operator's list": self.keys_in("unknown") - set(self.operator_list),
            "histories that do not replay": self.unreplayable,
            "other mishaps": self.mishaps,
        }
        return {rule: sorted(cases) for rule, cases in found.items()}

    def broken(self):
        return {rule: cases for rule, cases in self.violations().items() if cases}

    def report(self):
        doubted = {key for key, row in self.ledger.items() if row.doubted}
        figures = [
            ("seconds", round(self.seconds)),
            ("confirmed refunds", len(self.diary.confirmed)),
            ("payments", len(self.payments)),
            ("messages", len(self.diary.sent)),
            *((f"  {what}", count) for what, count in sorted(self.diary.counts.items())),
            ("payouts in the shop's books", len(self.books.payouts)),
            ("histories replayed", self.replayed),
            ("faults", self.faults.total()),
            *((f"  {kind}", count) for kind, count in sorted(self.faults.items())),
            ("writes that were ever unknown", len(doubted)),
            ("  reconciled, or resolved by the operator", len(doubted & self.keys_in("succeeded", "failed"))),
            ("  in the operator's list", len(doubted & self.keys_in("unknown") & set(self.operator_list))),
            *((rule, len(cases)) for rule, cases in self.violations().items()),
        ]
        lines = [f"{name:<44}{figure:>6}" for name, figure in figures]
        lines += [
            f"VIOLATION, {rule}: {case}" for rule, cases in self.broken().items() for case in cases[:20]
        ]
        return "\n".join(lines)
