"""`surecall ledger compare`: a provider's statement against the ledger."""

import codecs
from collections.abc import Callable
from contextlib import ExitStack
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from surecall.api.errors import InvalidMessage
from surecall.api.statement import Comparison, Difference, Statement
from surecall.cli.app_loader import load_app
from surecall.cli.audit import destination, time_of
from surecall.cli.operator_options import AnyTenantOption, counted, say, with_records
from surecall.cli.output import JsonOption, print_json
from surecall.printable import one_line

DIFFERS = 3
"""The exit status when differences are left. 1 is an error, and 2 a wrong command line."""
_LISTED = 50


def _option(name: str, help: str) -> Any:
    return typer.Option(f"--{name}", help=help)


def compare(
    file: Annotated[Path, typer.Argument(metavar="STATEMENT.csv")],
    tools: Annotated[list[str], _option("tool", "A tool whose writes the provider should have. Repeatable.")],
    since: Annotated[str, _option("since", "The period's start: an ISO date or time, UTC by default.")],
    until: Annotated[str, _option("until", "The period's end, which is itself left out.")],
    amount_column: Annotated[str, _option("amount-column", "The header of the amounts.")],
    amount_fields: Annotated[list[str], _option("amount-field", "Such as plan.amount. Repeatable.")],
    key_column: Annotated[str | None, _option("key-column", "The header of the idempotency keys.")] = None,
    reference_column: Annotated[
        str | None, _option("reference-column", "The header of the provider's references.")
    ] = None,
    reference_fields: Annotated[
        list[str] | None, _option("reference-field", "Such as result.payment_id. Repeatable.")
    ] = None,
    currency_column: Annotated[
        str | None, _option("currency-column", "The header of the currencies.")
    ] = None,
    currency_fields: Annotated[
        list[str] | None, _option("currency-field", "Such as plan.currency. Repeatable.")
    ] = None,
    user_column: Annotated[str | None, _option("user-column", "The header of the users, for limits.")] = None,
    conversation_column: Annotated[
        str | None, _option("conversation-column", "The header of the conversations' IDs, for limits.")
    ] = None,
    status_column: Annotated[str | None, _option("status-column", "The header of the statuses.")] = None,
    paid_statuses: Annotated[
        list[str] | None, _option("paid-status", "A status which says that money moved. Repeatable.")
    ] = None,
    all_paid: Annotated[bool, _option("all-paid", "The file lists no failed or pending payment.")] = False,
    scale: Annotated[
        int, _option("scale", "Multiplies the file's amounts: 100 for cents, -1 for debits.")
    ] = 1,
    decimal: Annotated[Literal[".", ","] | None, _option("decimal", "The file's decimal mark.")] = None,
    encoding: Annotated[str, _option("encoding", "Such as utf-16, cp1252 or gb18030.")] = "utf-8",
    footer_rows: Annotated[int, _option("footer-rows", "Rows at the end to leave out, such as totals.")] = 0,
    settle: Annotated[bool, _option("settle", "Resolve the unknown writes that the file proves.")] = False,
    by: Annotated[str | None, _option("by", "Who settles, for the audit.")] = None,
    restored: Annotated[
        str | None, _option("restored", "APP. Also record the payments that a restored ledger has forgotten.")
    ] = None,
    output: Annotated[Path | None, _option("output", "A CSV file for all the differences.")] = None,
    tenant: AnyTenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """List what only the provider has, what only the ledger has, and amounts that differ."""
    if settle != (by is not None):
        raise InvalidMessage("Give --settle and --by together.")
    if output and output.expanduser().resolve() == file.expanduser().resolve():
        raise InvalidMessage("--output would replace the statement. Name another file.")
    statement = Statement(
        file=file,
        tools=tools,
        amount_column=amount_column,
        amount_fields=amount_fields,
        key_column=key_column,
        reference_column=reference_column,
        reference_fields=reference_fields or (),
        currency_column=currency_column,
        currency_fields=currency_fields or (),
        user_column=user_column,
        conversation_column=conversation_column,
        status_column=status_column,
        paid_statuses=paid_statuses or (),
        all_paid=all_paid,
        scale=scale,
        decimal=decimal,
        encoding=encoding,
        footer_rows=footer_rows,
    )
    first, last = time_of("--since", since), time_of("--until", until)
    assert first and last
    agents = load_app(restored).every_agent if restored else None
    with ExitStack() as stack:
        each = _as_csv(stack.enter_context(destination(output))) if output else None
        found = with_records(
            lambda records: records.compare(
                statement, tenant=tenant, since=first, until=last, settle_by=by, each=each, restored=agents
            )
        )
    if as_json:
        print_json(found)
    else:
        _print(found, output)
    if not found.agrees:
        raise typer.Exit(DIFFERS)


def _as_csv(write: Callable[[bytes], object]) -> Callable[[Difference], object]:
    from surecall.admin.export import cell, csv_line

    def text_of(value: object) -> str:
        """An amount is Surecall's own digits, and stays a number."""
        return f"{value:f}" if isinstance(value, Decimal) else cell(value)

    write(codecs.BOM_UTF8 + csv_line(Difference.model_fields))
    return lambda found: write(csv_line(text_of(value) for _, value in found))


def _print(found: Comparison, output: Path | None) -> None:
    for it in found.differences[:_LISTED]:
        parts = (
            it.line and f"line {it.line}",
            it.key,
            it.reference,
            _money("provider", it.provider_amount, it.provider_currency),
            _money("ledger", it.ledger_amount, it.ledger_currency),
            it.state,
        )
        say(f"{it.kind:<16}", "  ".join(one_line(part) for part in parts if part))
    if (more := sum(found.counts.values()) - _LISTED) > 0:
        say(f"And {more:,} more. " + (f"{output} has them all." if output else "For all, add --output FILE."))
    unpaid = f" ({found.unpaid_rows:,} not paid)" if found.unpaid_rows else ""
    counts = (f"{count:,} {kind}" for kind, count in [("matched", found.matched), *found.counts.items()])
    say(f"{counted(found.rows, 'row')}{unpaid} and {counted(found.writes, 'write')}: {', '.join(counts)}.")
    for name in found.uncounted_limits:
        say(f"The limit {name!r} lacks recorded payments. Keep its tools paused until its window has passed.")
    if "proved" in found.counts:
        say("To resolve the proved writes, add --settle --by NAME.")


def _money(whose: str, amount: Decimal | None, currency: str | None) -> str | None:
    return None if amount is None else f"{whose} {amount:f} {currency or ''}"
