"""What operators and staff do: read transcripts and the audit, settle writes, erase, and rotate keys."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Self, get_args

import sqlalchemy as sa
from temporalio.client import Client as TemporalClient

from surecall.admin import (
    conversation_lists,
    history_import,
    key_rotation,
    operator_ledger,
    search,
    timeline,
    undelivered,
)
from surecall.admin.conversation_lists import HandoffRecord, ListedConversation
from surecall.admin.erasure import Eraser, Erasure
from surecall.admin.key_rotation import Rotation
from surecall.admin.operator_ledger import WriteHistory, WriteRecord
from surecall.admin.search import Found, Match
from surecall.admin.statements.comparison import Comparer
from surecall.admin.statements.forgotten import Forgotten
from surecall.admin.timeline import Transcript
from surecall.admin.undelivered import Undelivered
from surecall.api.errors import (
    ConfigurationError,
    DatabaseUnavailable,
    InvalidMessage,
    LedgerError,
    WrongUser,
)
from surecall.api.files import File
from surecall.api.history import PastMessage
from surecall.api.messages import Address, Message, Principal
from surecall.api.page import Page
from surecall.api.statement import Comparison, Difference, Statement
from surecall.api.validation import check_names, checked, checked_reason
from surecall.base_models import Json
from surecall.client.addresses import address_for, checked_address
from surecall.client.connection import connect_temporal
from surecall.client.event_poller import Follower
from surecall.client.given_receipts import receipt_fields
from surecall.journal.audit import AuditRecord, EventName, Selection
from surecall.quality.feedback import Feedback, Labels, add_feedback, of_conversation
from surecall.quality.figures import Report
from surecall.quality.report import report
from surecall.rules import standard_results
from surecall.rules.ledger import State
from surecall.rules.result import Result
from surecall.settings import Settings
from surecall.store import audit_pages, files, lookup, provider_words, schema_version, search_index
from surecall.store.database import Database, Tx
from surecall.store.sealed import ProviderWord, WriteResult

_PASS_ON_SECONDS = 3
_LONGEST_RETENTION = timedelta(days=36_500)
_REPORT_WINDOW = timedelta(days=7)

if TYPE_CHECKING:
    from surecall.tools import Agent


class Records:
    """Connects to the database on first use, and to Temporal only to erase.

    It authenticates nobody. The caller's backend decides who may pass which tenant.
    """

    def __init__(self, settings: Settings | None = None, temporal: TemporalClient | None = None) -> None:
        self._settings = settings or Settings()
        self._temporal = temporal
        self._opened: Database | None = None
        self._follower: Follower | None = None
        self._opening = asyncio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        """Close the database connections, if any are open."""
        database, self._opened, self._follower = self._opened, None, None
        if database:
            await asyncio.to_thread(database.close)

    async def transcript(
        self,
        agent: str,
        conversation_id: str,
        *,
        tenant: str | None = None,
        principal: Principal | None = None,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Transcript:
        """The latest `limit` turns: for staff by `tenant`, or for the conversation's own `principal`.

        A principal gets no raw results, which hold hidden fields, and no notes meant for staff or the model.
        """
        address, reader = _addressed(agent, conversation_id, tenant, principal)
        return await (await self._database()).read(timeline.read, address, reader, cursor, limit)

    async def owner(self, agent: str, conversation_id: str, *, tenant: str) -> str:
        """The user whose conversation it is."""
        address = checked_address(agent, tenant, conversation_id)
        return await (await self._database()).read(lookup.owner, address)

    async def ping(self) -> None:
        """Raises unless the database answers, and has this release's tables."""
        await (await self._database()).read(Tx.execute, sa.select(1))

    async def file(
        self,
        agent: str,
        conversation_id: str,
        file_id: str,
        *,
        tenant: str | None = None,
        principal: Principal | None = None,
    ) -> File:
        """A file that the transcript lists, for staff or the user. Any other is `UnknownConversation`."""
        address, reader = _addressed(agent, conversation_id, tenant, principal)
        return await (await self._database()).read(files.read, address, reader, file_id)

    async def search(
        self, text: str, *, tenant: str | None, agents: Collection[str] | None = None, limit: int = 20
    ) -> Found:
        """The writes and turns that have an ID or a value, such as an order number, in any letter case."""
        return await search.search(await self._database(), search.Query(text.strip(), tenant, agents, limit))

    async def find(self, id: str, *, tenant: str | None) -> list[Match]:
        """The turns alone. Raises `StillWorking` where it finds none, and the index is not complete."""
        return await search.find(await self._database(), search.Query(id.strip(), tenant))

    async def index(self, *, in_background: bool = False) -> int:
        """Bring the search index up to date, and say how many journal entries that took.

        With `in_background`, it does nothing until somebody has searched, and rests half of the time.
        """
        return await search_index.complete(await self._database(), in_background=in_background)

    async def feedback(
        self,
        agent: str,
        conversation_id: str,
        message_id: str,
        *,
        tenant: str | None = None,
        principal: Principal | None = None,
        by: str | None = None,
        right: bool | None = None,
        tools: Collection[str] | None = None,
    ) -> Labels:
        """Say whether a turn's answer was `right`, and which `tools` it should have called.

        Staff give `tenant` and `by`, and the conversation's own user their `principal`.
        """
        address, reader = _addressed(agent, conversation_id, tenant, principal)
        check_names({"message ID": message_id})
        said = checked(Feedback, by=reader or by, right=right, tools=tools)
        now = await (await self._database()).write(add_feedback, address, reader, message_id, said)
        return Labels(right=said.right, tools=said.tools) if reader else now

    async def labels(self, agent: str, conversation_id: str, *, tenant: str) -> dict[str, Labels]:
        """For staff: the labels of each turn that has any, by message ID."""
        address = checked_address(agent, tenant, conversation_id)
        return await (await self._database()).read(of_conversation, address)

    async def report(
        self,
        *,
        tenant: str | None,
        agent: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        evals: str | Path | None = None,
    ) -> Report:
        """The figures of the turns that ended in a period, by default the last seven days."""
        check_names({}, tenant=tenant, agent=agent)
        until = until or datetime.now(UTC)
        since = since or until - _REPORT_WINDOW
        _check_period(since, until)
        file = None if evals is None else Path(evals)
        return await report(await self._database(), tenant, agent, since, until, file)

    async def conversations(
        self,
        *,
        tenant: str,
        user: str | None = None,
        agents: Collection[str] | None = None,
        handed_off: bool = False,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Page[ListedConversation]:
        """The latest activity first. With `handed_off`, only those that a person has."""
        check_names({"tenant": tenant}, user=user)
        database = await self._database()
        return await database.read(
            conversation_lists.by_activity, tenant, user, agents, handed_off, cursor, limit
        )

    async def handoffs(
        self,
        *,
        tenant: str,
        agents: Collection[str] | None = None,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Page[HandoffRecord]:
        """The queue for staff: those whose user awaits an answer and then the rest, longest waiting first."""
        check_names({"tenant": tenant})
        return await (await self._database()).read(conversation_lists.handoffs, tenant, agents, cursor, limit)

    async def writes(
        self,
        *,
        tenant: str | None,
        states: Collection[State] = (),
        agent: str | None = None,
        agents: Collection[str] | None = None,
        tool: str | None = None,
        incidents: bool = False,
        since: datetime | None = None,
        until: datetime | None = None,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Page[WriteRecord]:
        """The newest first. Without `states`, those that need an operator. `tenant=None` is every tenant.

        `since` and `until` select by `claimed_at`, and `until` is itself left out. With `incidents`, only
        those that have one.
        """
        _check_period(since, until)
        filters = {"tenant": tenant, "agent": agent, "tool": tool}
        check_names({}, **filters)
        return await (await self._database()).read(
            operator_ledger.listing, filters, agents, states, (since, until), cursor, limit, incidents
        )

    async def written_tools(self, *, tenant: str, agents: Collection[str] | None = None) -> list[str]:
        """The tools that the ledger has writes of, in order."""
        check_names({"tenant": tenant})
        return await (await self._database()).read(operator_ledger.tools, tenant, agents)

    async def write(self, key: str, *, tenant: str | None) -> WriteHistory:
        """One write, by its idempotency key, with its history."""
        check_names({"key": key}, tenant=tenant)
        return await (await self._database()).read(operator_ledger.history, key, tenant)

    async def resolve(
        self,
        key: str,
        *,
        tenant: str | None,
        succeeded: bool,
        by: str,
        reason: str,
        receipt: Json = None,
        reference: str | None = None,
    ) -> WriteRecord:
        """Say what became of a write that is `unknown`, or that waits. Its conversation is told.

        `reference` is the provider's ID for a success. It also closes the incident `reference_unknown`.
        """
        check_names({"key": key, "by": by}, tenant=tenant, reference=reference)
        why = checked_reason(reason)
        if receipt is not None and not succeeded:
            raise LedgerError("A write that failed has no receipt. Leave the receipt out.")
        if reference is not None and not succeeded:
            raise LedgerError("Only a success takes a reference. Leave the reference out.")
        said = (
            Result(ok=True, summary=standard_results.BY_OPERATOR) if succeeded else standard_results.DISPROVED
        )
        verdict = WriteResult(result=said, by=by, by_operator=True, reason=why, **receipt_fields(receipt))
        database = await self._database()
        resolved = await database.write(operator_ledger.resolve, key, tenant, verdict, reference)
        # A worker applies the tool's view and runs `on_settled`. If none is up, the next one will.
        for _ in range(_PASS_ON_SECONDS * 10):
            with suppress(DatabaseUnavailable):
                if passed_on := await database.read(operator_ledger.is_passed_on, key):
                    return passed_on
            await asyncio.sleep(0.1)
        return resolved

    async def settle(
        self,
        reference: str,
        *,
        tenant: str,
        succeeded: bool,
        result: Json = None,
        reason: str | None = None,
        at: datetime | None = None,
        tool: str | None = None,
        agents: Collection[str] | None = None,
        by: str = "provider",
    ) -> WriteRecord | None:
        """Pass on a provider's word about the write with this `Pending.reference`, or with this key.

        Repeating it changes nothing. A failure after a success makes the write `reversed`. `at` is the
        provider's own time of the event, by which words that arrive out of order are put in order.
        Returns None where no write has the reference yet. The word is then kept for seven days.
        """
        check_names({"reference": reference, "tenant": tenant, "by": by}, tool=tool)
        if result is not None and succeeded is not True:
            raise LedgerError("A write that failed has no result. Leave the result out.")
        said = Result(ok=True) if succeeded else standard_results.DISPROVED
        why = checked_reason(reason) if reason else None
        verdict = WriteResult(result=said, by=by, reason=why, **receipt_fields(result))
        word = checked(
            ProviderWord, "settlement", succeeded=succeeded, result=verdict, at=at, tool=tool, agents=agents
        )
        database, about = await self._database(), (str(tenant), str(reference))
        entry = await database.write(provider_words.hear, *about, word)
        entry = entry or await database.write(provider_words.hear_again, *about, word)
        return operator_ledger.record_of(entry) if entry else None

    async def acknowledge(self, key: str, *, tenant: str | None, by: str, reason: str) -> WriteRecord:
        """Say that a write's `incidents` have been dealt with. This takes it off the operator's list."""
        check_names({"key": key, "by": by}, tenant=tenant)
        why = checked_reason(reason)
        return await (await self._database()).write(operator_ledger.acknowledge, key, tenant, by, why)

    async def compare(
        self,
        statement: Statement,
        *,
        tenant: str | None,
        since: datetime,
        until: datetime,
        settle_by: str | None = None,
        each: Callable[[Difference], object] | None = None,
        restored: "Sequence[Agent] | None" = None,
    ) -> Comparison:
        """Compare a provider's statement with the writes that started in its period, in flat memory.

        With `settle_by`, an operator's name, the unknown writes that it proves are resolved. `each` is given
        every difference, on another thread. After a backup has been restored, give the app's agents as
        `restored`, and the payments that the ledger has forgotten are recorded.
        """
        check_names({}, tenant=tenant, by=settle_by)
        for tool in statement.tools:
            check_names({"tool": tool})
        _check_period(since, until)
        forgotten = None if restored is None else Forgotten(restored, statement, tenant, settle_by)
        comparer = Comparer(await self._database(), statement, tenant, since, until, settle_by, forgotten)
        return await asyncio.to_thread(comparer.run, each)

    async def undelivered(
        self, *, tenant: str | None, cursor: str | None = None, limit: int = 50
    ) -> Page[Undelivered]:
        """The conversations with events that `on_event` has yet to take. The longest wait comes last."""
        check_names({}, tenant=tenant)
        return await (await self._database()).read(undelivered.listing, tenant, cursor, limit)

    async def unsubscribe(self, agent: str) -> int:
        """Stop keeping an agent's events for `on_event`. Drops the undelivered ones, and says how many."""
        check_names({"agent": agent})
        return await (await self._database()).write(undelivered.unsubscribe, agent)

    async def audit(
        self,
        *,
        tenant: str,
        since: datetime | None = None,
        until: datetime | None = None,
        agent: str | None = None,
        conversation_id: str | None = None,
        user: str | None = None,
        events: Collection[str] = (),
    ) -> AsyncIterator[AuditRecord]:
        """The tenant's events from `since` up to but not including `until`, oldest first, in flat memory."""
        selection = Selection(tenant, since, until, agent, conversation_id, user, tuple(events))
        _check_selection(selection)
        database, last = await self._database(), None
        while records := await database.read(audit_pages.page, selection, last):
            for last in records:
                yield last

    async def audit_page(
        self, selection: Selection, *, cursor: str | None = None, limit: int = 50
    ) -> Page[AuditRecord]:
        """As `audit`, a page at a time."""
        _check_selection(selection)
        return await (await self._database()).read(audit_pages.listing, selection, cursor, limit)

    async def erase_conversation(
        self, agent: str, conversation_id: str, *, tenant: str, dry_run: bool = False
    ) -> Erasure:
        """Remove it from SQL and Temporal. Raises `LedgerError` while one of its writes is unresolved."""
        address = checked_address(agent, tenant, conversation_id)
        return await (await self._eraser(dry_run)).conversation(address)

    async def erase_user(self, user: str, *, tenant: str, dry_run: bool = False) -> Erasure:
        """As `erase_conversation`, for all of the user's, with every agent."""
        check_names({"tenant": tenant, "user": user})
        if not dry_run:
            await (await self._database()).write(files.forget_strays, tenant, user)
        return await (await self._eraser(dry_run)).user(tenant, user)

    async def prune(self, older_than: timedelta, *, tenant: str | None, dry_run: bool = False) -> Erasure:
        """Erase the conversations that have been quiet for that long, and report those that must stay."""
        check_names({}, tenant=tenant)
        if not timedelta(0) <= older_than <= _LONGEST_RETENTION:
            raise InvalidMessage("The age to prune at must be between nothing and a hundred years.")
        cutoff = await (await self._database()).read(Tx.now) - older_than
        return await (await self._eraser(dry_run)).older_than(cutoff, tenant)

    async def rotate_keys(self) -> Rotation:
        """Re-encrypt all but the audit under the first key, and report which keys SQL still needs."""
        if (keyring := self._settings.keyring()) is None:
            raise ConfigurationError(
                "SURECALL_ENCRYPTION_KEYS is not set. `surecall keys new` prints an entry."
            )
        return await asyncio.to_thread(key_rotation.rotate, await self._database(), keyring.current_id)

    async def import_history(
        self,
        agent: str,
        conversation_id: str,
        messages: Sequence[PastMessage | Mapping[str, str]],
        *,
        principal: Principal,
        trusted: bool = False,
    ) -> None:
        """Begin a conversation with earlier messages, each with a `role` and a `text`. Safe to repeat."""
        address = address_for(principal, agent, conversation_id)
        await history_import.begin(await self._database(), address, principal, messages, trusted=trusted)

    async def upload(self, address: Address, message: Message, given: Collection[File]) -> None:
        """How `Chat` stores a message's files before it sends it. With none given, it takes them back."""
        database = await self._database()
        if given:
            await database.write(files.upload, address, message, given, self._settings.file_quota_mb)
        else:
            await database.write(files.withdraw, address, message)

    async def follower(self) -> Follower:
        """What `Chat` reads events through."""
        database = await self._database()
        self._follower = self._follower or Follower(database)
        return self._follower

    async def _eraser(self, dry_run: bool) -> Eraser:
        database = await self._database()
        self._temporal = self._temporal or await connect_temporal(self._settings)
        return Eraser(database, self._temporal, dry_run=dry_run)

    async def _database(self) -> Database:
        async with self._opening:
            self._opened = self._opened or await asyncio.to_thread(self._open)
            return self._opened

    def _open(self) -> Database:
        database = Database.from_settings(self._settings)
        try:
            schema_version.verify(database)
        except BaseException:
            database.close()
            raise
        return database


def _addressed(
    agent: str, conversation_id: str, tenant: str | None, principal: Principal | None
) -> tuple[Address, str | None]:
    """The conversation, and the user who must own it."""
    if principal and tenant not in (None, principal.tenant):
        raise WrongUser("This user belongs to another tenant.")
    if (tenant := principal.tenant if principal else tenant) is None:
        raise InvalidMessage("Give the `tenant`, or the user's `principal`.")
    return checked_address(agent, tenant, conversation_id), principal.user if principal else None


def _check_selection(selection: Selection) -> None:
    agent, conversation_id = selection.agent, selection.conversation_id
    check_names({"tenant": selection.tenant}, agent=agent, conversation=conversation_id, user=selection.user)
    if conversation_id and not agent:
        raise InvalidMessage("A conversation ID is unique only within an agent. Give the agent too.")
    if strange := set(selection.events) - set(get_args(EventName)):
        raise InvalidMessage(f"There is no event {min(strange)!r}. Use: {', '.join(get_args(EventName))}.")
    _check_period(selection.since, selection.until)


def _check_period(since: datetime | None, until: datetime | None) -> None:
    if any(time and time.utcoffset() is None for time in (since, until)):
        raise InvalidMessage("`since` and `until` need a time zone.")
    if since and until and since >= until:
        raise InvalidMessage("`until` must be later than `since`, and is itself left out.")
