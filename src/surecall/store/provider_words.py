"""What providers say of pending writes. It may be repeated, come out of order, or come before the write."""

import secrets
from datetime import timedelta

import sqlalchemy as sa

from surecall.api.errors import LedgerError, StillWorking
from surecall.journal.entries import Evidence
from surecall.rules import idempotency
from surecall.rules.ledger import Incident, State, Word, weigh_word
from surecall.store import controls, ledger, step_findings, tables
from surecall.store.database import Tx
from surecall.store.ledger import Entry, Finding
from surecall.store.sealed import ProviderWord
from surecall.store.tables import early_words

KEPT_FOR = timedelta(days=7)
MAX_EARLY_WORDS = 100
"""For one reference."""

_c, _e = tables.ledger.c, early_words.c
_NEVER_SENT = (State.AWAITING_APPROVAL, State.SIMULATED, State.NOT_APPLIED)


def find(tx: Tx, tenant: str, reference: str, word: ProviderWord) -> str | None:
    """The key of the write with this provider's reference, or with this key."""
    named = sa.or_(_c.reference == idempotency.reference(tenant, reference), _c.key == reference)
    rows = tx.execute(sa.select(_c.key, _c.tool, _c.tenant, _c.agent).where(named)).all()
    keys: list[str] = sorted(
        it.key for it in rows if it.tenant == tenant and _is_about(word, it.agent, it.tool)
    )
    if len(keys) > 1:
        raise LedgerError(
            f"Several writes have this reference: {', '.join(keys[:5])}. Name the `tool`, or give the key."
        )
    return keys[0] if keys else None


def hear(tx: Tx, tenant: str, reference: str, word: ProviderWord) -> Entry | None:
    """None where no write has the reference yet. The word is kept for it then."""
    if key := find(tx, tenant, reference, word):
        entry = ledger.look_again(tx, key)
        if entry.state in _NEVER_SENT:
            raise LedgerError(f"{key} is {entry.state}, so no provider can have had it. Check the key.")
        if entry.state is State.IN_FLIGHT or (entry.reference is None and ledger.is_running(tx, key)):
            raise StillWorking(f"A worker is running {key} now. Send this again in a moment.")
        step_findings.refuse_if_halted(tx, entry)
        return _apply(tx, take_early(tx, entry), word)
    digest = idempotency.reference(tenant, reference)
    kept = tx.execute(sa.select(_e.word).where(_e.reference == digest)).scalars().all()
    if word not in (tx.open_as(ProviderWord, it) for it in kept):
        if len(kept) >= MAX_EARLY_WORDS:
            raise LedgerError(f"No write has this reference, and {len(kept)} words on it are kept already.")
        row = {"reference": digest, "id": secrets.token_hex(8), "at": tx.now(), "word": tx.seal(word)}
        tx.insert(early_words, [row])
    return None


def hear_again(tx: Tx, tenant: str, reference: str, word: ProviderWord) -> Entry | None:
    """The write may have become pending, and looked for early words, while `hear` had yet to commit."""
    key = find(tx, tenant, reference, word)
    return take_early(tx, ledger.look_again(tx, key)) if key else None


def take_early(tx: Tx, entry: Entry) -> Entry:
    """Of a row that this transaction has locked."""
    if entry.reference is None:
        return entry
    kept = early_words.select().where(_e.reference == entry.reference, _e.at > entry.read_at - KEPT_FOR)
    for row in tx.execute(kept.order_by(_e.at, _e.id)).all():
        if _is_about(word := tx.open_as(ProviderWord, row.word), entry.agent, entry.tool):
            tx.execute(early_words.delete().where(_e.reference == row.reference, _e.id == row.id))
            entry = _apply(tx, entry, word)
    return entry


def forget_old(tx: Tx) -> None:
    tx.execute(early_words.delete().where(_e.at <= tx.now() - KEPT_FOR))


def _is_about(word: ProviderWord, agent: str, tool: str) -> bool:
    is_of_tool = word.tool is None or controls.short_name(word.tool) == controls.short_name(tool)
    return is_of_tool and (word.agents is None or agent in word.agents)


def _apply(tx: Tx, entry: Entry, word: ProviderWord) -> Entry:
    said = Word(word.succeeded, word.at)
    weighed = weigh_word(entry.state, entry.last_word, said)
    if isinstance(weighed, Incident):
        return ledger.raise_incident(tx, entry, weighed)
    if weighed is None:
        return entry
    is_repeat = entry.last_word is not None and entry.last_word.succeeded == said.succeeded
    latest = entry.last_word if is_repeat and said.at is None else said
    # Once its provider has spoken, an attempt's own late news of acceptance is out of date.
    reference = entry.reference or idempotency.reference(entry.tenant, entry.key)
    entry = ledger.change(tx, entry, last_word=latest, reference=reference)
    if is_repeat:
        return entry
    if said.succeeded and entry.state is State.FAILED:  # The words are in order now.
        entry = ledger.change(tx, entry, incidents=entry.without(Incident.CONFLICTING_WORDS))
    evidence = Evidence(by=word.result.by, reason=word.result.reason)
    return ledger.report(tx, entry.key, Finding(weighed, evidence, word.result, is_late=True))
