"""A world small enough to explore whole. Every decision about a write is made by the tables in `rules/`.

Each move is one transaction, or one thing that happens outside the database. Any party can be delayed between
two of its moves for any time, so a frozen worker needs no move of its own.
"""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from surecall.api.approvals import ApprovalDecision
from surecall.api.messages import CardState, Decision, Principal
from surecall.rules import approval, ledger, limits, quorum
from surecall.rules.ledger import Claim, Event, Facts, Incident, State, Word
from surecall.rules.quorum import Chain, Stage, Tally, Vote

TENANT, REQUESTER, AMOUNT, EDITED = "acme", "ann", 6, 7
PEOPLE = [
    Principal(tenant=tenant, user=user, roles=roles)
    for tenant, user, *roles in (
        (TENANT, REQUESTER, "manager", "finance"),
        (TENANT, "bob", "manager"),
        (TENANT, "cy", "manager"),
        (TENANT, "di", "director"),
        (TENANT, "flo", "finance"),
        ("other", "eve", "manager", "finance"),
    )
]
MANAGERS = Stage(role="manager", count=2, may_edit=("amount",), escalate=Stage(role="director"))
_NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


@dataclass(frozen=True)
class Scenario:
    name: str
    invoices: int = 1
    keys: int = 2
    """In all. An invoice gets a new key once its write has failed."""
    attempts: int = 2
    """For each key."""
    retry_safe: bool = False
    settles_later: bool = False
    has_times: bool = False
    stages: tuple[Stage, ...] = ()
    maximum: int = 100
    otherwise: tuple[Stage, ...] = ()


class Row(NamedTuple):
    """One key: what the ledger has, what the provider has, and what people really approved."""

    invoice: int
    state: State | None = None
    fence: int = 0
    amount: int = AMOUNT
    card: CardState | None = None
    tally: Tally = None
    has_waited: bool = False
    has_reference: bool = False
    last_word: Word | None = None
    payment: str | None = None
    """Voided, accepted, settled, failed or returned."""
    was_told_of_return: bool = False
    approvers: frozenset = frozenset()
    was_escalated: bool = False


class Errand(NamedTuple):
    """An attempt or a lookup that is under way. With an `event`, only its recording is left."""

    key: int
    fence: int | None
    is_retry: bool = False
    event: Event | None = None


class World(NamedTuple):
    rows: tuple[Row, ...] = ()
    workers: tuple[Errand, ...] = ()
    """Those of the two that are busy. They are alike, so their order is of no account."""
    sweeper: Errand | None = None
    operator: Errand | None = None
    in_transit: tuple[int, ...] = ()
    """Requests for which nobody waits any more."""

    def with_row(self, key, row):
        return self._replace(rows=(*self.rows[:key], row, *self.rows[key + 1 :]))

    def with_workers(self, *workers):
        return self._replace(workers=tuple(sorted(workers, key=lambda it: (it.key, it.fence))))


class Broken(NamedTuple):
    kind: str
    what: str


class _Tally(Tally):
    """One object for each value, since hashing a model would be most of the exploration's work."""

    __hash__ = object.__hash__


class Moves:
    def __init__(self, scenario):
        self._scenario, self._tallies = scenario, {}
        for name in ("_assess", "_decisions", "_card_moves", "_report", "_hear", "_is_open"):
            setattr(self, name, cache(getattr(self, name)))

    def __call__(self, world):
        """Pairs of what happens and the world that follows, or what is then broken."""
        yield from self._requests(world)
        for key, row in enumerate(world.rows):
            for what, changed in self._of_row(row):
                yield (key, *what), world.with_row(key, changed)
            yield from self._claims(world, key, row)
            yield from self._lookups(world, key, row)
        yield from self._attempts(world)
        yield from self._verdicts(world)

    def _one(self, tally):
        return self._tallies.setdefault(tally.model_dump_json(), _Tally(**dict(tally)))

    def _is_open(self, tally):
        return tally.open_stage is not None

    def _requests(self, world):
        for invoice in range(self._scenario.invoices if len(world.rows) < self._scenario.keys else 0):
            if all(it.state in ledger.WITHOUT_EFFECT for it in world.rows if it.invoice == invoice):
                card = CardState.PENDING if quorum.REQUESTER in self._scenario.stages else None
                row = Row(invoice, card=card, tally=self._one(Tally()))
                yield (len(world.rows), "is asked for"), world._replace(rows=(*world.rows, row))

    def _of_row(self, row):
        if row.state is None and row.card:
            yield from self._card_moves(row)
        elif row.state is State.AWAITING_APPROVAL:
            yield from self._decisions(row)
        elif row.state is State.IN_FLIGHT:
            yield ("its lease lapses",), self._report(row, Event.DOUBT)
        elif row.state is State.PENDING:
            yield ("its deadline passes",), self._report(row, Event.DEADLINE)
        if self._scenario.settles_later:
            for payment in {"accepted": ("settled", "failed"), "settled": ("returned",)}.get(row.payment, ()):
                yield ("the provider has", payment), row._replace(payment=payment)
            # Each word that was ever sent may arrive now, however often it has before.
            words = {"settled": (True,), "failed": (False,), "returned": (True, False)}.get(row.payment, ())
            for succeeded in words if row.state is not State.IN_FLIGHT else ():
                yield ("a webhook says", "paid" if succeeded else "not paid"), self._hear(row, succeeded)

    def _card_moves(self, row):
        card, moves = approval.Binding("c", TENANT, REQUESTER, row.card), []
        for who, approve in [(None, False), *((it, yes) for it in PEOPLE for yes in (True, False))]:
            decision = who and Decision(principal=who, confirmation_id="cf", approve=approve, decision_id="d")
            if isinstance(state := approval.after(card, decision), CardState):
                changed = row._replace(card=state)
                if state is CardState.APPROVED:
                    tally = self._one(Tally(votes=(Vote(user=REQUESTER),)))
                    changed = changed._replace(tally=tally, approvers=frozenset([who.user] * approve))
                moves.append((("its card is", state, "by", who and who.user), changed))
        return moves

    def _decisions(self, row):
        later = row.tally.after_timeout()
        timed_out = later and row._replace(tally=self._one(later), was_escalated=True)
        moves = [(("its approvers' time is up",), timed_out or self._report(row, Event.REFUSAL))]
        edits = [{"approve": True, "edit": {"amount": EDITED}}] if row.amount != EDITED else []
        for who in PEOPLE:
            for said in ({"approve": True}, {"approve": False, "reason": "No."}, *edits):
                decision = ApprovalDecision(principal=who, approval_id="ap", **said)
                if quorum.why_not(row.tally, TENANT, REQUESTER, decision):
                    continue
                if decision.edit:
                    tally = self._one(row.tally.after_edit_by(who.user))
                    changed = row._replace(amount=EDITED, tally=tally, approvers=frozenset([who.user]))
                elif decision.approve:
                    tally = self._one(row.tally.with_vote_of(who.user))
                    changed = row._replace(tally=tally, approvers=row.approvers | {who.user})
                else:
                    changed = self._report(row, Event.REFUSAL)
                moves.append(((who.user, "decides", said), changed))
        return moves

    def _assess(self, tally, amount, others):
        """The approvals that the write needs now. None where a limit refuses it."""
        scenario = self._scenario
        sizes = {"maximum": scenario.maximum, "amount": amount}
        share = limits.Share(name="total", bucket="b", subject="", otherwise=scenario.otherwise, **sizes)
        chains = [Chain(stages=scenario.stages)]
        if not share.fits(limits.total(map(Decimal, others))):
            if not share.otherwise:
                return None
            chains.append(Chain(stages=share.otherwise, limit=share.limit))
        return self._one(tally.model_copy(update={"chains": tuple(chains)}))

    def _claims(self, world, key, row):
        if len(world.workers) == 2 or row.fence == self._scenario.attempts:
            return
        if row.state is None and row.card not in (None, CardState.APPROVED):
            return
        may_retry = self._scenario.retry_safe and not row.has_reference
        is_approved = row.has_waited and not self._is_open(row.tally)
        step = ledger.on_claim(row.state, same_arguments=True, may_retry=may_retry, is_approved=is_approved)
        # Only a claim reads the controls, so each claim is tried under each of them.
        for control in (None, "pause", "shadow") if step in (Claim.RUN, Claim.RETRY) else ():
            if ledger.is_stopped(control, is_first_attempt=step is Claim.RUN):
                continue
            claimed = row._replace(state=State.IN_FLIGHT, fence=row.fence + 1)
            if step is Claim.RUN and not (claimed := self._first_claim(world, claimed, control)):
                continue
            what = (key, "is claimed to", step, *(["under a", control] if control else []))
            following = world.with_row(key, claimed)
            if claimed.state is not State.IN_FLIGHT:
                yield what, following
            elif control:
                yield what, Broken("pause", f"a call starts under a {control}")
            else:
                yield (
                    what,
                    following.with_workers(*world.workers, Errand(key, claimed.fence, step is Claim.RETRY)),
                )

    def _first_claim(self, world, row, control):
        others = tuple(it.amount for it in world.rows if it.state in ledger.COUNTED)
        if (tally := self._assess(row.tally, row.amount, others)) is None:
            return None
        if (event := ledger.instead_of_calling(control, lacks_approval=self._is_open(tally))) is None:
            return row
        row = row._replace(state=ledger.after(row.state, event), fence=row.fence - 1)
        return row._replace(tally=tally, has_waited=True) if event is Event.HOLD else row

    def _attempts(self, world):
        for errand in world.workers:
            key, others = errand.key, [it for it in world.workers if it is not errand]
            free, attempt = world.with_workers(*others), f"attempt {errand.fence}"
            yield (key, attempt, "crashes"), free
            if errand.event:
                recorded = self._report(world.rows[key], errand.event, errand.fence, errand.is_retry)
                yield (key, attempt, "records", errand.event), free.with_row(key, recorded)
                continue
            sent = free._replace(in_transit=tuple(sorted((*world.in_transit, key))))
            yield (key, attempt, "sends its request, and crashes or times out"), sent
            outcomes = [(Event.NO_EFFECT, world), (Event.REJECTION, world), self._receive(world, key)]
            if self._scenario.retry_safe and world.rows[key].payment not in (None, "voided"):
                del outcomes[1]
            for event, following in outcomes:
                if isinstance(following, World):
                    following = following.with_workers(*others, errand._replace(event=event))
                yield (key, attempt, "meets with", event), following
        for at, key in enumerate(world.in_transit):
            rest = world._replace(in_transit=world.in_transit[:at] + world.in_transit[at + 1 :])
            yield (key, "a late request reaches the provider"), self._receive(rest, key)[1]

    def _receive(self, world, key):
        row, scenario = world.rows[key], self._scenario
        event, payment = (
            (Event.ACCEPTANCE, "accepted") if scenario.settles_later else (Event.SUCCESS, "settled")
        )
        if row.payment == "voided":
            return Event.REJECTION, world
        if row.payment:
            return event, world if scenario.retry_safe else Broken("second effect", "a key is paid twice")
        return event, world.with_row(key, row._replace(payment=payment))

    def _lookups(self, world, key, row):
        """Both are honest. A key that they do not find, they void, so that it can never be paid."""
        if row.state not in (State.UNKNOWN, State.PENDING):
            return
        event = {"accepted": Event.ACCEPTANCE, "settled": Event.SUCCESS}.get(row.payment, Event.DISPROOF)
        looked = world.with_row(key, row._replace(payment=row.payment or "voided"))
        if world.sweeper is None:
            yield (
                (key, "the sweeper finds", event),
                looked._replace(sweeper=Errand(key, row.fence, event=event)),
            )
        if world.operator is None and event is not Event.ACCEPTANCE:
            yield (key, "the operator finds", event), looked._replace(operator=Errand(key, None, event=event))

    def _verdicts(self, world):
        for who in ("sweeper", "operator"):
            if errand := getattr(world, who):
                key, row, done = errand.key, world.rows[errand.key], world._replace(**{who: None})
                yield (key, f"the {who} gives up"), done
                if who == "sweeper" or row.state in (State.UNKNOWN, *ledger.WAITING):
                    recorded = self._report(row, errand.event, errand.fence)
                    yield (key, f"the {who} records", errand.event), done.with_row(key, recorded)

    def _report(self, row, event, fence=None, is_retry=False):
        was_returned = row.last_word is not None and not row.last_word.succeeded
        facts = Facts(is_retry, fence in (None, row.fence), row.has_waited, row.has_reference, was_returned)
        state = ledger.after(row.state, event, facts) or row.state
        return row._replace(state=state, has_reference=row.has_reference or state is State.PENDING)

    def _hear(self, row, succeeded):
        word = Word(succeeded, _NOON + timedelta(hours=not succeeded) if self._scenario.has_times else None)
        row = row._replace(was_told_of_return=row.was_told_of_return or not succeeded)
        event = ledger.weigh_word(row.state, row.last_word, word)
        if event is None or isinstance(event, Incident):
            return row
        is_repeat = row.last_word is not None and row.last_word.succeeded == succeeded
        row = row._replace(last_word=word, has_reference=True)
        return row if is_repeat else self._report(row, event)
