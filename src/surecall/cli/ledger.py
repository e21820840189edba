"""`surecall ledger`: the writes whose outcome only a person can find out."""

from typing import TYPE_CHECKING, Annotated

import typer

from surecall.api.errors import LedgerError
from surecall.cli.audit import time_of
from surecall.cli.compare import compare
from surecall.cli.operator_options import (
    AnyTenantOption,
    CursorOption,
    TenantOption,
    compact,
    moment,
    parsed,
    say,
    with_records,
)
from surecall.cli.output import JsonOption, print_json
from surecall.rules.ledger import State

if TYPE_CHECKING:
    from surecall.admin.operator_ledger import WriteRecord
    from surecall.client.records import Records

commands = typer.Typer()
ledger = typer.Typer(
    help="Inspect writes, and settle those that are unknown or pending.", no_args_is_help=True
)
commands.add_typer(ledger, name="ledger")
ledger.command()(compare)

_RECEIPT = '{"payment_id": "p_1"}'

Key = Annotated[str, typer.Argument(metavar="KEY", help="The write's idempotency key.")]


@ledger.command("list")
def list_writes(
    tenant: AnyTenantOption = None,
    state: Annotated[
        list[State] | None, typer.Option(help="Writes in this state instead. Repeatable.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Writes in every state.")] = False,
    agent: Annotated[str | None, typer.Option(help="Only this agent's.")] = None,
    tool: Annotated[str | None, typer.Option(help="Only this tool's.")] = None,
    since: Annotated[
        str | None, typer.Option(help="Started from this ISO date or time, UTC by default.")
    ] = None,
    until: Annotated[str | None, typer.Option(help="Started before this date or time.")] = None,
    limit: int = 50,
    cursor: CursorOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the writes that need an operator: unknown, in flight with a lapsed lease, or with an incident."""
    states = state or (list(State) if everything else [])
    first, last = time_of("--since", since), time_of("--until", until)
    page = with_records(
        lambda records: records.writes(
            tenant=tenant,
            states=states,
            agent=agent,
            tool=tool,
            since=first,
            until=last,
            cursor=cursor,
            limit=limit,
        )
    )
    if tool and not page.items:
        with_records(lambda records: _require_tool(records, tool))
    if as_json:
        print_json(page)
        return
    for write in page.items:
        say(f"{write.key}  {_state(write):<11}  {moment(write.claimed_at)}  {write.tenant}  {write.tool}")
        say("  ", write.summary or "(erased)")
        if write.reference:
            due = write.state is State.PENDING and write.deadline
            say("  ", f"reference {write.reference}{f', due by {moment(due)}' if due else ''}")
        if write.approval_id:
            approvers = f", approved by {', '.join(write.approved_by)}" if write.approved_by else ""
            say("  ", f"request {write.approval_id}{approvers}")
    if not page.items:
        say("No write matches." if states or first or last else "No write needs an operator.")
    if page.next:
        say(f"For more, add --cursor {page.next}")


@ledger.command()
def show(key: Key, tenant: AnyTenantOption = None, as_json: JsonOption = False) -> None:
    """Show a write with its arguments, plan, resource and history."""
    write = with_records(lambda records: records.write(key, tenant=tenant))
    if as_json:
        print_json(write)
        return
    say(f"{write.key}  {_state(write)}{'  (erased)' if write.erased else ''}")
    for name in (
        "tenant",
        "agent",
        "conversation_id",
        "user",
        "tool",
        "summary",
        "parent",
        "resource",
        "attempts",
        "approval_id",
        "reference",
        "resolved_by" if write.resolved_by else "settled_by",
        "reason",
    ):
        if (value := getattr(write, name)) is not None:
            say(f"  {name.removesuffix('_id'):<13}", str(value))
    if write.approved_by:
        say(f"  {'approved_by':<13}", ", ".join(write.approved_by))
    if write.deadline:
        say(f"  {'deadline':<13}", moment(write.deadline))
    for name in ("arguments", "plan", "receipt"):
        if (value := getattr(write, name)) is not None:
            say(f"  {name:<13}", compact(value))
    for step in write.steps:
        say(f"  {'step':<13}", f"{step.key}  {step.state}  {step.summary or ''}")
    for event in write.history:
        detail = event.detail
        by = detail.get("by") or (detail.get("decision") or {}).get("principal", {}).get("user")
        say(f"{moment(event.at)}  {event.event} {event.outcome}{f', by {by}' if by else ''}")
        if edit := detail.get("edit"):
            say("  ", f"{compact(edit)}, where the plan was {compact(detail.get('plan_before'))}")
        if why := detail.get("reason"):
            say("  ", why)
        elif cause := detail.get("cause"):
            say("  ", cause.strip().rpartition("\n")[2])


@ledger.command()
def resolve(
    key: Key,
    by: Annotated[str, typer.Option(help="Who decides, for the audit.")],
    reason: Annotated[str, typer.Option(help="How you know, for the audit.")],
    succeeded: Annotated[bool, typer.Option("--succeeded", help="It went through.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="It did not go through, and now cannot.")] = False,
    receipt: Annotated[str | None, typer.Option(metavar="JSON", help="Of the tool's result type.")] = None,
    reference: Annotated[str | None, typer.Option(help="The provider's ID for a success.")] = None,
    tenant: AnyTenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say what became of an unknown write. This frees its resource and tells its conversation."""
    if succeeded == failed:
        raise LedgerError("Give exactly one of --succeeded and --failed.")
    given = parsed("--receipt", receipt, _RECEIPT)
    write = with_records(
        lambda records: records.resolve(
            key, tenant=tenant, succeeded=succeeded, by=by, reason=reason, receipt=given, reference=reference
        )
    )
    if as_json:
        print_json(write)
    else:
        say(f"{write.key} is now {_state(write)}.")


@ledger.command()
def settle(
    reference: Annotated[
        str, typer.Argument(metavar="REFERENCE", help="The provider's, or the write's key.")
    ],
    tenant: TenantOption,
    succeeded: Annotated[bool, typer.Option("--succeeded", help="It went through.")] = False,
    failed: Annotated[bool, typer.Option("--failed", help="It failed, or has come back.")] = False,
    result: Annotated[str | None, typer.Option(metavar="JSON", help="Of the tool's result type.")] = None,
    reason: Annotated[str | None, typer.Option(help="The provider's, for the audit.")] = None,
    at: Annotated[str | None, typer.Option(help="The provider's ISO time of it, UTC by default.")] = None,
    tool: Annotated[str | None, typer.Option(help="Where several tools' writes have this reference.")] = None,
    by: Annotated[str, typer.Option(help="Whose word it is, for the audit.")] = "provider",
    as_json: JsonOption = False,
) -> None:
    """Pass on a provider's word about a pending write. A failure after a success reverses it."""
    if succeeded == failed:
        raise LedgerError("Give exactly one of --succeeded and --failed.")
    given, when = parsed("--result", result, _RECEIPT), time_of("--at", at)
    write = with_records(
        lambda records: records.settle(
            reference,
            tenant=tenant,
            succeeded=succeeded,
            result=given,
            reason=reason,
            at=when,
            tool=tool,
            by=by,
        )
    )
    if as_json:
        print_json(write)
    elif write:
        say(f"{write.key} is now {_state(write)}.")
    else:
        say("No write of this tenant has that reference yet. The word is kept for it for seven days.")


@ledger.command()
def acknowledge(
    key: Key,
    by: Annotated[str, typer.Option(help="Who has dealt with it, for the audit.")],
    reason: Annotated[str, typer.Option(help="What was done about it, for the audit.")],
    tenant: AnyTenantOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say that a write's incident has been dealt with. This takes it off the list."""
    write = with_records(lambda records: records.acknowledge(key, tenant=tenant, by=by, reason=reason))
    if as_json:
        print_json(write)
    else:
        say(f"The incident of {write.key} is acknowledged.")


async def _require_tool(records: "Records", name: str) -> None:
    from surecall.admin.operator_ledger import require_tool

    await (await records._database()).read(require_tool, name)


def _state(write: "WriteRecord") -> str:
    if write.incidents:
        return f"{write.state} (incident: {', '.join(write.incidents)})"
    if write.being_retried:
        return "in_flight (unknown, being retried)"
    return (
        "in_flight (lease lapsed)" if write.needs_operator and write.state is State.IN_FLIGHT else write.state
    )
