"""Erasure and retention. Temporal goes first: until SQL follows, a rerun still finds the conversation."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime

from pydantic import BaseModel
from temporalio.client import Client as TemporalClient
from temporalio.service import RPCError

from surecall.admin.histories import Histories, listed_runs
from surecall.api.errors import LedgerError, TemporalUnavailable
from surecall.api.messages import Address
from surecall.journal.entries import address_of
from surecall.store import delegations, erasure, lookup
from surecall.store.database import Database
from surecall.store.erasure import Kept, Reason
from surecall.workflows.payloads import delegate_workflow_id, write_workflow_id

_AT_ONCE = 8
_IN_A_LISTING = 100
_NAMED = 1_000


class Skipped(BaseModel, frozen=True):
    conversation: Address
    reason: Reason
    message: str


class Erasure(BaseModel):
    """What was removed or, in a dry run, would be. `conversations` names the first thousand of `count`."""

    dry_run: bool
    count: int = 0
    conversations: list[Address] = []
    runs: int = 0
    skipped: list[Skipped] = []


class Eraser:
    def __init__(self, database: Database, temporal: TemporalClient, *, dry_run: bool) -> None:
        self._database = database
        self._temporal = temporal
        self._report = Erasure(dry_run=dry_run)

    async def conversation(self, address: Address) -> Erasure:
        with self._reaching_temporal():
            is_known = await self._database.read(erasure.is_known, address.workflow_id)
            if not (is_known or await Histories(self._temporal, address.workflow_id).runs()):
                raise lookup.unknown(address)
        return await self._all_or_none([address.workflow_id])

    async def user(self, tenant: str, user: str) -> Erasure:
        return await self._all_or_none(await self._database.read(erasure.of_user, tenant, user))

    async def older_than(self, cutoff: datetime, tenant: str | None) -> Erasure:
        for find in (erasure.quiet_since, erasure.orphans_since):
            after = ""
            while batch := await self._database.read(find, cutoff, tenant, after):
                await self._remove_each(batch, cutoff)
                after = batch[-1]
        return await self._finish()

    async def _all_or_none(self, workflow_ids: Sequence[str]) -> Erasure:
        for workflow_id in workflow_ids:
            try:
                await self._database.read(erasure.require_removable, workflow_id, None)
            except Kept as kept:
                raise LedgerError(f"Nothing was erased. {kept}") from None
        await self._remove_each(workflow_ids, None)
        report = await self._finish()
        if report.skipped:
            raise LedgerError(
                f"A write began during the erasure. {report.skipped[0].message} Then erase again."
            )
        return report

    async def _remove_each(self, workflow_ids: Sequence[str], cutoff: datetime | None) -> None:
        with self._reaching_temporal():
            for batch in _in_groups(workflow_ids, _IN_A_LISTING):
                listed = await listed_runs(self._temporal, batch)
                for group in _in_groups(batch, _AT_ONCE):
                    removals = (self._remove(it, listed[it], cutoff) for it in group)
                    for failure in filter(None, await asyncio.gather(*removals, return_exceptions=True)):
                        raise failure

    async def _remove(self, workflow_id: str, listed: set[str], cutoff: datetime | None) -> None:
        report, histories = self._report, Histories(self._temporal, workflow_id, listed)
        try:
            if cutoff and await histories.is_busy():
                await self._database.read(erasure.require_removable, workflow_id, None)
                raise Kept("active", "Its workflow has work in hand.")
            await self._database.read(erasure.require_removable, workflow_id, cutoff)
            keys, runs = await self._database.read(erasure.awaited_writes, workflow_id), 0
            for each in (*(Histories(self._temporal, write_workflow_id(key)) for key in keys), histories):
                runs += await self._delete(each)
            # After the conversation's own workflow, which would start a deleted delegate again.
            runs += await self._delete_delegates(workflow_id)
            if not report.dry_run:
                await self._database.write(erasure.remove, workflow_id, cutoff)
        except Kept as kept:
            skipped = Skipped(conversation=address_of(workflow_id), reason=kept.reason, message=str(kept))
            report.skipped.append(skipped)
            return
        report.count += 1
        report.runs += runs
        if len(report.conversations) < _NAMED:
            report.conversations.append(address_of(workflow_id))

    async def _delete(self, histories: Histories) -> int:
        return len(await histories.runs()) if self._report.dry_run else await histories.delete()

    async def _delete_delegates(self, workflow_id: str) -> int:
        """Until its own workflow is gone, a delegate can ask another."""
        runs = done = 0
        while asked := (await self._database.read(delegations.of_workflow, workflow_id))[done:]:
            for batch in _in_groups([delegate_workflow_id(*it) for it in asked], _IN_A_LISTING):
                for own, listed in (await listed_runs(self._temporal, batch)).items():
                    runs += await self._delete(Histories(self._temporal, own, listed))
            done += len(asked)
        return runs

    async def _finish(self) -> Erasure:
        # Also where nothing was found, since an earlier run may have died just before this.
        if not self._report.dry_run:
            await asyncio.to_thread(erasure.purge_file, self._database)
        return self._report

    @contextmanager
    def _reaching_temporal(self) -> Iterator[None]:
        try:
            yield
        except RPCError as error:
            raise TemporalUnavailable(
                f"Temporal (namespace {self._temporal.namespace!r}) did not take a request: "
                f"{error.message or error.status.name}. Check that it is up and the TEMPORAL_* settings, "
                "then run this again to finish."
            ) from None


def _in_groups(workflow_ids: Sequence[str], size: int) -> Iterator[Sequence[str]]:
    return (workflow_ids[start : start + size] for start in range(0, len(workflow_ids), size))
