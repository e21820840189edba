"""`surecall audit export`, `surecall erase` and `surecall prune`."""

import re
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from surecall.api.errors import ConfigurationError, InvalidMessage
from surecall.cli.operator_options import AnyTenantOption, TenantOption, counted, say, with_records
from surecall.cli.output import JsonOption, print_json
from surecall.printable import inert

if TYPE_CHECKING:
    from surecall.admin.erasure import Erasure
    from surecall.client.records import Records

commands = typer.Typer()
audit = typer.Typer(help="The audit trail.", no_args_is_help=True)
commands.add_typer(audit, name="audit")

AgentOption = Annotated[str | None, typer.Option(help="The agent.")]
ConversationOption = Annotated[str | None, typer.Option(help="One conversation. Needs --agent.")]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Only say what would be erased.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]

_UNITS = {"s": "seconds", "h": "hours", "d": "days", "w": "weeks"}
_LISTED = 20


@audit.command()
def export(
    tenant: TenantOption,
    since: Annotated[str | None, typer.Option(help="ISO date or time, UTC unless it says otherwise.")] = None,
    until: Annotated[str | None, typer.Option(help="As --since. This moment itself is left out.")] = None,
    agent: AgentOption = None,
    conversation: ConversationOption = None,
    user: Annotated[str | None, typer.Option(help="Only this user's events.")] = None,
    event: Annotated[list[str] | None, typer.Option(help="Only this kind of event. Repeatable.")] = None,
    format: Annotated[
        Literal["jsonl", "csv"] | None, typer.Option(help="By default jsonl, or csv for a .csv file.")
    ] = None,
    output: Annotated[Path | None, typer.Option(help="A file that only you can read.")] = None,
) -> None:
    """Export one tenant's audit trail, oldest first."""
    from surecall.admin.export import encoded

    first, last = time_of("--since", since), time_of("--until", until)
    chosen = format or ("csv" if output and output.suffix.lower() == ".csv" else "jsonl")

    async def run(records: "Records") -> int:
        found = records.audit(
            tenant=tenant,
            since=first,
            until=last,
            agent=agent,
            conversation_id=conversation,
            user=user,
            events=event or (),
        )
        pieces = 0
        async for piece in encoded(found, chosen):
            write(piece)
            pieces += 1
        return pieces - (chosen == "csv")

    with destination(output) as write:
        events = with_records(run)
    if output:
        say(f"Wrote {counted(events, 'event')} to {output}.")


def time_of(option: str, text: str | None) -> datetime | None:
    if text is None:
        return None
    try:
        time = datetime.fromisoformat(text.strip())
    except ValueError:
        raise InvalidMessage(f"{option} is {text!r}. Write 2027-01-31 or 2027-01-31T09:00+08:00.") from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


@contextmanager
def destination(file: Path | None) -> Iterator[Callable[[bytes], object]]:
    """A file appears only once it is whole, so a failed export neither passes for one nor destroys one."""
    if file is None:
        yield _to_terminal if sys.stdout.isatty() else sys.stdout.buffer.write
        return
    file = file.expanduser().resolve()
    if file.exists() and not file.is_file():
        raise ConfigurationError(f"--output is {file}, which is not a file. Name one, or leave --output out.")
    try:
        with NamedTemporaryFile(dir=file.parent, prefix=".surecall-export-", delete=False) as partial:
            try:
                yield partial.file.write
                partial.flush()
                Path(partial.name).replace(file)
            finally:
                Path(partial.name).unlink(missing_ok=True)
    except OSError as error:
        raise ConfigurationError(f"Cannot write {file}: {error.strerror}. Check --output.") from None


def _to_terminal(line: bytes) -> None:
    print(inert(line.decode("utf-8-sig").rstrip("\r\n")))


@commands.command()
def erase(
    tenant: TenantOption,
    agent: AgentOption = None,
    conversation: ConversationOption = None,
    user: Annotated[str | None, typer.Option(help="All of this user's conversations.")] = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Erase a conversation, or all of a user's, from SQL and Temporal."""

    def work(records: "Records", dry_run: bool) -> Awaitable["Erasure"]:
        if user is not None and agent is None and conversation is None:
            return records.erase_user(user, tenant=tenant, dry_run=dry_run)
        if user is None and agent is not None and conversation is not None:
            return records.erase_conversation(agent, conversation, tenant=tenant, dry_run=dry_run)
        raise InvalidMessage("Give either --agent with --conversation, or --user alone.")

    _carry_out(work, dry_run, yes, as_json)


@commands.command()
def prune(
    older_than: Annotated[str, typer.Option(help="Quiet for this long, such as 90d, 12w or 36h.")],
    tenant: AnyTenantOption = None,
    dry_run: DryRunOption = False,
    yes: YesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Erase the conversations that have been quiet for long enough, with their audit rows."""
    # No "m": reading six months as six minutes would erase nearly everything.
    if not (written := re.fullmatch(r"(\d{1,7}) ?([shdw])", older_than.strip().lower())):
        raise InvalidMessage(f"--older-than is {older_than!r}. Give a number and s, h, d or w, such as 90d.")
    age = timedelta(**{_UNITS[written[2]]: int(written[1])})
    _carry_out(lambda records, dry: records.prune(age, tenant=tenant, dry_run=dry), dry_run, yes, as_json)


def _carry_out(
    work: Callable[["Records", bool], Awaitable["Erasure"]], dry_run: bool, yes: bool, as_json: bool
) -> None:
    if not (dry_run or yes):
        if as_json:
            raise InvalidMessage("With --json there is no prompt. Add --yes, or --dry-run.")
        preview = with_records(lambda records: work(records, True))
        _describe(preview)
        if not preview.count:
            return
        typer.confirm("This cannot be undone. Erase?", abort=True)
    (print_json if as_json else _describe)(with_records(lambda records: work(records, dry_run)))


def _describe(report: "Erasure") -> None:
    verb = "Would erase" if report.dry_run else "Erased"
    say(f"{verb} {counted(report.count, 'conversation')} and {counted(report.runs, 'Temporal run')}.")
    for address in report.conversations[:_LISTED]:
        say(f"  {address.workflow_id}")
    if report.count > _LISTED:
        say(f"  and {report.count - _LISTED:,} more")
    for skipped in report.skipped:
        say(f"Kept {skipped.conversation.workflow_id}: {skipped.message}")
    if report.runs and not report.dry_run:
        say("Temporal removes closed runs in the background, usually within a minute.")
