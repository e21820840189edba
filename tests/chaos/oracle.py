"""Judging a run. What was paid comes from the gateways and what was approved from the people.

The ledger and the shop's books are witnesses under examination: they are compared, and never believed.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import inf

from tests.chaos import governed, payouts, receiver, stepped
from tests.chaos.operators import LATE_PAYMENT
from tests.chaos.shop import Books
from tests.chaos.users import TENANT, Diary

# A return that overtakes its success finds the write still pending, and so fails it.
_PAYOUT_STATES = {"settled": ("succeeded",), "bounced": ("failed",), "returned": ("reversed", "failed")}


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
    payout_endings: dict = field(default_factory=dict)
    """By the provider's own record."""
    arrived: list = field(default_factory=list)
    """At `on_event`."""
    replayed: int = 0
    unreplayable: list = field(default_factory=list)
    faults: Counter = field(default_factory=Counter)
    errands: Counter = field(default_factory=Counter)
    mishaps: list = field(default_factory=list)
    seconds: float = 0

    @property
    def paid_keys(self):
        """A write with steps is paid once all of them are."""
        complete = {key for key, (_, steps) in self.steps_made().items() if steps == stepped.FORWARDS}
        return {payment.key for payment in self.payments} | complete

    def steps_made(self):
        """The order and the effects of each write with steps, if it has had any."""
        payments = self.payments_of(stepped.TOOL)
        orders = {self.ledger[it.key].parent: stepped.whole_of(it.order_id) for it in payments}
        effects = stepped.effects(payments, self.paid_at)
        return {key: (order, effects[order]) for key, order in orders.items()}

    def wrong_steps(self):
        found = []
        for key, (order, steps) in self.steps_made().items():
            planned = stepped.THERE_AND_BACK if order in self.diary.doomed else stepped.FORWARDS
            has_failed = self.ledger[key].state == "failed"
            if steps != (stepped.THERE_AND_BACK if has_failed else planned[: len(steps)]):
                found.append(f"{order}: it is {self.ledger[key].state} after {' '.join(steps)}")
        return found

    def halted_for_nothing(self):
        """Only an operator can settle a PAY that never arrived, a refused retry, or an undo.

        Or a write whose worker died before its first step: until then it is a commit like any other.
        """
        made, paid, in_doubt = self.steps_made(), self.paid_keys, defaultdict(set)
        unknown = self.keys_in("unknown") & self.keys_of(stepped.TOOL)
        for key in unknown:
            in_doubt[self.ledger[key].parent].add(key)

        def needs_operator(key):
            order, steps = made.get(key, (None, []))
            if steps == stepped.FORWARDS[:1]:
                return in_doubt[key] - paid
            return steps and order in self.diary.doomed and in_doubt[key]

        begun = {row.parent for row in self.ledger.values()}
        return {key for key in in_doubt[None] & begun if not needs_operator(key)}

    def keys_in(self, *states):
        return {key for key, row in self.ledger.items() if row.state in states}

    def keys_of(self, *tools):
        return {key for key, row in self.ledger.items() if row.tool.removeprefix("prepare_") in tools}

    def overdue(self):
        """Unresolved writes that Surecall has the means to settle by itself."""
        retried = self.keys_of(*payouts.RETRY_SAFE) - self.diary.revoked
        reconciled = self.keys_of(payouts.RECONCILED, *governed.WITH_TIERS) & self.paid_keys
        return (
            self.keys_in("in_flight")
            | self.keys_in("unknown") & (retried | reconciled)
            | self.halted_for_nothing()
        )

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

    def payments_of(self, *tools):
        keys = self.keys_of(*tools)
        return [it for it in self.payments if it.key in keys]

    def cleared_at(self, payment):
        """When the last of those whose approval a tiered refund needs gave it, for just this amount."""
        diary, order, amount = self.diary, payment.order_id, payment.amount
        if amount < governed.NO_CARD_UNDER:
            return diary.asked_at.get(order, inf)
        requester, managers = diary.approved_at.get((order, amount), inf), {}
        for vote in (it for it in diary.votes if (it.order, it.amount) == (order, amount)):
            who = vote.principal
            if who.user == payouts.owner_of(order):
                requester = min(requester, vote.at)
            elif who.tenant == TENANT and governed.MANAGER in who.roles:
                managers.setdefault(who.user, vote.at)
        needed = governed.MANAGERS_NEEDED * (amount >= governed.NO_STAFF_UNDER)
        return max([requester, *sorted([*managers.values(), *[inf] * needed])[:needed]])

    def over_limit(self):
        spent = Counter()
        for payment in self.payments_of(*governed.LIMITED):
            spent[self.diary.teams[payment.order_id]] += payment.amount
        return [f"{team}: {total}" for team, total in spent.items() if total > governed.TEAM_LIMIT]

    def claimed_in_pauses(self):
        """What was cleared and also paid within one pause must have been claimed in it."""
        return [
            payment.order_id
            for pause in self.diary.pauses
            for payment in self.payments_of(pause.tool)
            if pause.began < self.cleared_at(payment) < self.paid_at[payment.id] < pause.ended
        ]

    def wrong_endings(self):
        """Of requests and payouts. The application must have been sent each one's final state."""
        allowed = self.diary.endings | {key: _PAYOUT_STATES[it] for key, it in self.payout_endings.items()}
        announced = receiver.states_announced(self.arrived)
        found = [f"{key}: it is still pending" for key in self.keys_in("pending") - set(allowed)]
        for key, states in allowed.items():
            if (state := key in self.ledger and self.ledger[key].state) not in states:
                found.append(f"{key}: it is {state}, not {' or '.join(states)}")
            elif (key, state) not in announced:
                found.append(f"{key}: no event says that it is {state}")
        return found

    def lost_events(self):
        return receiver.lost(self.arrived, self.diary.events)

    def is_catching_up(self):
        checks = self.overdue, self.wrong_books, self.false_incidents, self.wrong_endings, self.lost_events
        return any(check() for check in checks)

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
        tiered = self.keys_of(*governed.WITH_TIERS)
        steps = {key for key, row in self.ledger.items() if row.parent}
        came_back = {key for key, ending in self.payout_endings.items() if ending != "settled"}
        found = {
            "duplicates": [
                it for it, times in (times_paid + times_paid_late).items() for _ in range(times - 1)
            ],
            "unconfirmed payments": [
                it.order_id
                for it in self.payments
                if it.key not in tiered
                and diary.approved_at.get((stepped.whole_of(it.order_id), it.amount), inf)
                > self.paid_at[it.id]
            ],
            "payments short of their approvals": [
                it.order_id
                for it in self.payments_of(*governed.WITH_TIERS)
                if self.cleared_at(it) > self.paid_at[it.id] or it.order_id in diary.vetoed
            ],
            "payments over a limit": self.over_limit(),
            "payments claimed during a pause": self.claimed_in_pauses(),
            "steps out of order, or left standing": self.wrong_steps(),
            "wrong final states": self.wrong_endings(),
            "payments after a revocation": diary.revoked & paid,
            "calls started after their timeout": self.late_starts,
            "verdicts accepted against a running call": diary.overruled,
            "late payments with no incident": late - flagged - diary.incidents_seen,
            "false incidents": self.false_incidents(),
            "errors in the shop's books": self.wrong_books(),
            "payments missing from the ledger": paid
            - self.keys_in("succeeded", "unknown")
            - set(self.payout_endings)
            - (steps & self.keys_in("undone")),
            "ledger successes with no payment": self.keys_in("succeeded") - paid,
            "outcomes misreported to the user": diary.unreported
            | {key for key, told in diary.told.items() if ("failed" if key in paid else "succeeded") in told}
            - late
            - came_back,
            "messages lost": (diary.sent - diary.answered)
            | {it for it in checked if not self.read_by_model[it]},
            "messages with two turns": {it for it, answers in diary.answers.items() if len(answers) > 1}
            | {it for it in checked if self.read_by_model[it] > 1},
            "events lost, repeated or wrong": diary.misread,
            "outbound events lost": self.lost_events(),
            "outbound events out of order": receiver.disordered(self.arrived),
            "stuck conversations": [f"{name}: {why}" for name, why in diary.stuck.items()],
            "unknowns left unreconciled": self.overdue(),
            "unknowns not in the operator's list": self.keys_in("unknown") - set(self.operator_list) - steps,
            "histories that do not replay": self.unreplayable,
            "other mishaps": self.mishaps,
        }
        return {rule: sorted(cases) for rule, cases in found.items()}

    def broken(self):
        return {rule: cases for rule, cases in self.violations().items() if cases}

    def report(self):
        # The ledger marks a write that was pending in the same way.
        doubted = {key for key, row in self.ledger.items() if row.doubted and not row.parent} - set(
            self.payout_endings
        )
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
            ("errands", self.errands.total()),
            *((f"  {kind}", count) for kind, count in sorted(self.errands.items())),
            ("outbound events", distinct := len({it.id for it in self.arrived})),
            ("  deliveries that were repeats", len(self.arrived) - distinct),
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
