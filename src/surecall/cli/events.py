"""`surecall events`: what the application's `on_event` has yet to take."""

from typing import Annotated

import typer

from surecall.cli.audit import YesOption
from surecall.cli.operator_options import AnyTenantOption, CursorOption, counted, moment, say, with_records
from surecall.cli.output import JsonOption, print_json

commands = typer.Typer()
events = typer.Typer(help="The events that on_event has yet to take.", no_args_is_help=True)
commands.add_typer(events, name="events")


@events.command("list")
def list_undelivered(
    tenant: AnyTenantOption = None, limit: int = 50, cursor: CursorOption = None, as_json: JsonOption = False
) -> None:
    """List the conversations with undelivered events, and why delivery fails."""
    page = with_records(lambda records: records.undelivered(tenant=tenant, cursor=cursor, limit=limit))
    if as_json:
        print_json(page)
        return
    for it in page.items:
        waiting = f"{counted(it.waiting, 'event')} since {moment(it.waiting_since)}"
        say(f"{it.agent}  {it.tenant}  {it.conversation_id}  {waiting}")
        if it.cause:
            say("  ", f"{counted(it.failures, 'failure')}. {it.cause}")
    if not page.items:
        say("Every event is delivered.")
    if page.next:
        say(f"For more, add --cursor {page.next}")


@events.command()
def unsubscribe(
    agent: Annotated[str, typer.Argument(help="An agent whose app no longer has on_event.")],
    yes: YesOption = False,
) -> None:
    """Stop keeping an agent's events for on_event, and drop those that are undelivered."""
    if not yes:
        typer.confirm("Its undelivered events will never be sent. Go on?", abort=True)
    dropped = with_records(lambda records: records.unsubscribe(agent))
    say(f"Dropped {counted(dropped, 'undelivered event')}. No more are kept for {agent}.")
