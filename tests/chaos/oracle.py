"""Judging a run. What was paid comes from the gateways and what was approved from the users.

The ledger is a witness under examination: it is compared with those two, and never believed.
"""

from collections import Counter
from dataclasses import dataclass, field

from tests.chaos import payouts
from tests.chaos.users import Diary


@dataclass
class Evidence:
    diary: Diary
    payments: list
    paid_at: dict
    ledger: dict
    operator_list: set
    read_by_model: Counter
    faults: Counter = field(default_factory=Counter)
    mishaps: list = field(default_factory=list)
    seconds: float = 0

    @property
    def paid_keys(self):
        return {payment.key for payment in self.payments}

    def keys_in(self, *states):
        return {key for key, row in self.ledger.items() if row.state in states}

    def overdue(self):
        """Unresolved writes that Surecall has the means to settle by itself."""
        paid = self.paid_keys
        return self.keys_in("in_flight") | {
            key
            for key in self.keys_in("unknown")
            if self.ledger[key].tool.endswith(payouts.KEYED)
            or (self.ledger[key].tool.endswith(payouts.RECONCILED) and key in paid)
        }

    def violations(self):
        """For each rule, whatever broke it."""
        diary, paid = self.diary, self.paid_keys
        times_paid = Counter(payment.order_id for payment in self.payments)
        # A stuck conversation never showed the model its whole transcript.
        checked = {it for it in diary.sent if it.partition("-")[0] not in diary.stuck}
        found = {
            "duplicates": [order for order, times in times_paid.items() for _ in range(times - 1)],
            "unconfirmed payments": [
                it.order_id
                for it in self.payments
                if diary.approved_at.get((it.order_id, it.amount), float("inf")) > self.paid_at[it.id]
            ],
            "payments missing from the ledger": paid - self.keys_in("succeeded", "unknown"),
            "ledger successes with no payment": self.keys_in("succeeded") - paid,
            "outcomes misreported to the user": diary.unreported
            | {key for key, told in diary.told.items() if ("failed" if key in paid else "succeeded") in told},
            "messages lost": (diary.sent - diary.answered)
            | {it for it in checked if not self.read_by_model[it]},
            "messages with two turns": {it for it, answers in diary.answers.items() if len(answers) > 1}
            | {it for it in checked if self.read_by_model[it] > 1},
            "events lost, repeated or wrong": diary.misread,
            "stuck conversations": [f"{name}: {why}" for name, why in diary.stuck.items()],
            "unknowns left unreconciled": self.overdue(),
            "unknowns not in the operator's list": self.keys_in("unknown") - self.operator_list,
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
            ("faults", self.faults.total()),
            *((f"  {kind}", count) for kind, count in sorted(self.faults.items())),
            ("writes that were ever unknown", len(doubted)),
            ("  reconciled, or resolved by the operator", len(doubted & self.keys_in("succeeded", "failed"))),
            ("  in the operator's list", len(doubted & self.operator_list)),
            *((rule, len(cases)) for rule, cases in self.violations().items()),
        ]
        lines = [f"{name:<44}{figure:>6}" for name, figure in figures]
        lines += [
            f"VIOLATION, {rule}: {case}" for rule, cases in self.broken().items() for case in cases[:20]
        ]
        return "\n".join(lines)
