"""The steps of comparing a statement: read it, read the ledger, match, and settle if asked."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from surecall.admin import operator_ledger
from surecall.admin.statements import rows, writes
from surecall.admin.statements.forgotten import Forgotten
from surecall.admin.statements.matching import Matching
from surecall.api.errors import ConfigurationError, InvalidMessage, LedgerError
from surecall.api.statement import Comparison, Difference, Statement
from surecall.redaction.scrub import scrub_text
from surecall.rules import standard_results
from surecall.rules.ledger import State
from surecall.rules.result import Result
from surecall.store import ledger
from surecall.store.database import Database
from surecall.store.sealed import WriteResult

LOOKBACK = timedelta(days=14)
"""A payment reaches a statement after its write, and a sealed reference can only be found by reading."""
_KEPT = 1_000


@dataclass(frozen=True)
class Comparer:
    database: Database
    statement: Statement
    tenant: str | None
    since: datetime
    until: datetime
    settle_by: str | None
    forgotten: Forgotten | None = None

    @property
    def _provable(self) -> tuple[State, ...]:
        """A restored ledger can also hold, as not yet sent, a write that has been paid since."""
        return (State.UNKNOWN, *((State.AWAITING_APPROVAL, State.NOT_APPLIED) if self.forgotten else ()))

    def run(self, each: Callable[[Difference], object] | None) -> Comparison:
        """It blocks. Nothing is settled until the whole file has been read."""
        if self.settle_by and not (self.statement.status_column or self.statement.all_paid):
            raise InvalidMessage(
                "A row for a failed payment proves nothing. To settle, give --status-column with "
                "--paid-status, or --all-paid if the file lists only payments that went through."
            )
        try:
            with closing(Matching()) as matching:
                matching.add_rows(rows.read(self.statement))
                self._add_writes(matching)
                self._check_names(matching)
                self._check_fields(matching)
                report = self._report(matching, each)
        except sqlite3.OperationalError as error:
            raise ConfigurationError(
                f"The comparison's temporary file failed: {error}. Set TMPDIR to a folder with room."
            ) from None
        if self.forgotten:
            with self.database.transaction() as tx:
                self.forgotten.end_superseded(tx)
        return report

    def _add_writes(self, matching: Matching) -> None:
        for batch in self._between(self.since, self.until):
            matching.add_writes(batch, is_in_period=True)
        if self.since.year > 1 and matching.count("rows", "key IS NULL AND reference IS NOT NULL"):
            for batch in self._between(self.since - LOOKBACK, self.since):
                matching.add_writes(batch, is_in_period=False)
        for keys in matching.keys_not_found():
            with self.database.connect() as tx:
                found = writes.with_keys(tx, self.statement, self.tenant, keys)
            matching.add_writes(found, is_in_period=False)

    def _between(self, since: datetime, until: datetime) -> Iterator[list[writes.Write]]:
        last = None
        with self.database.connect() as tx:
            while batch := writes.between(tx, self.statement, self.tenant, since, until, last):
                yield batch
                last = batch[-1]

    def _check_names(self, matching: Matching) -> None:
        """A misspelt tool or status leaves things out, and the two could then seem to agree."""
        if not self.forgotten:  # Which has the app's own tools.
            with self.database.connect() as tx:
                for name in sorted(set(self.statement.tools) - matching.tools()):
                    operator_ledger.require_tool(tx, name)
        elif (
            self.statement.status_column
            and matching.count("rows") == matching.count("rows", "NOT is_paid") > 0
        ):
            raise InvalidMessage("No row has a paid status, so none would be recorded. Check --paid-status.")

    def _check_fields(self, matching: Matching) -> None:
        """A misspelt field would turn every write into a difference."""
        done = "is_described AND state = 'succeeded'"
        if not matching.count("writes", done):
            return
        for what in ("amount", "reference", "currency"):
            paths = getattr(self.statement, f"{what}_fields")
            if paths and not matching.count("writes", f"is_described AND {what} IS NOT NULL"):
                raise InvalidMessage(
                    f"No write has its {what} at {' or '.join(paths)}. "
                    "`surecall ledger show KEY` prints a write's arguments, plan and receipt."
                )

    def _report(self, matching: Matching, each: Callable[[Difference], object] | None) -> Comparison:
        report, matched = Comparison(), 0
        has_currency = bool(self.statement.currency_column)
        for found in matching.findings(has_currency=has_currency, provable=self._provable):
            if found is None:
                matched += 1
                continue
            if found.kind == "proved" and self.settle_by:
                found = self._settle(found)
            elif found.kind == "only_provider" and found.key and self.forgotten:
                with self.database.transaction() as tx:
                    found = self.forgotten.record(tx, found, self._source_of(found))
            report.counts[found.kind] = report.counts.get(found.kind, 0) + 1
            if len(report.differences) < _KEPT:
                report.differences.append(found)
            if each:
                each(found)
        report.rows, report.unpaid_rows = matching.count("rows"), matching.count("rows", "NOT is_paid")
        report.writes, report.matched = matching.count("writes", "is_in_period AND parent IS NULL"), matched
        report.uncounted_limits = sorted(self.forgotten.uncounted) if self.forgotten else []
        return report

    def _source_of(self, found: Difference) -> str:
        reference = f", with the reference {found.reference[:200]}" if found.reference else ""
        reason = f"Line {found.line} of the statement {Path(self.statement.file).name}{reference}."
        return scrub_text(reason).encode(errors="replace").decode()

    def _settle(self, proved: Difference) -> Difference:
        verdict = WriteResult(
            result=Result(ok=True, summary=standard_results.BY_OPERATOR),
            by=self.settle_by,
            by_operator=True,
            reason=self._source_of(proved),
        )
        with self.database.transaction() as tx:
            # A worker, the provider or an operator may have got to it meanwhile.
            state = (entry := ledger.look_again(tx, str(proved.key))).state
            # One payment does not prove that all of a write's steps are done.
            if state not in self._provable or entry.progress:
                return proved.model_copy(update={"kind": "state_differs", "state": state})
            if entry.state is State.NOT_APPLIED:
                # The one state that holds no share of a limit, and that an operator's word can end.
                ledger.change(tx, entry, state=State.AWAITING_APPROVAL)
            is_wanted = entry.request and entry.request.reference_place and not entry.request.accepted
            try:
                reference = proved.reference if is_wanted else None
                operator_ledger.resolve(tx, str(proved.key), self.tenant, verdict, reference)
            except LedgerError:  # A step whose result the rest needs, which no statement has.
                return proved
        return proved.model_copy(update={"kind": "settled"})
