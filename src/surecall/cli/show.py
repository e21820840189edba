"""`surecall show` and `surecall conversations`."""

from typing import TYPE_CHECKING, Annotated

import typer

from surecall.cli.operating import CursorOption, TenantOption, compact, moment, say, with_records
from surecall.cli.output import JsonOption, print_json

if TYPE_CHECKING:
    from surecall.store.timeline import Entry, Transcript

commands = typer.Typer()

_CLIP = 200


@commands.command()
def show(
    agent: Annotated[str, typer.Argument(metavar="AGENT")],
    conversation: Annotated[str, typer.Argument(metavar="CONVERSATION")],
    tenant: TenantOption,
    limit: Annotated[int, typer.Option(help="How many of the latest turns.")] = 50,
    cursor: CursorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a conversation: what was said, each call and card, and any open confirmation."""
    transcript = with_records(
        lambda records: records.transcript(agent, conversation, tenant=tenant, cursor=cursor, limit=limit)
    )
    (print_json if as_json else _draw)(transcript)


@commands.command()
def conversations(
    tenant: TenantOption,
    user: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
    handed_off: Annotated[bool, typer.Option("--handed-off", help="Only those that a person has.")] = False,
    limit: int = 50,
    cursor: CursorOption = None,
    as_json: JsonOption = False,
) -> None:
    """List a tenant's conversations, the newest first."""
    page = with_records(
        lambda records: records.conversations(
            tenant=tenant, user=user, handed_off=handed_off, cursor=cursor, limit=limit
        )
    )
    if as_json:
        print_json(page)
        return
    for it in page.items:
        note = "  handed off" if it.handed_off else ""
        say(f"{moment(it.created_at)}  {it.agent}  {it.conversation_id}  user {it.user}{note}")
    if not page.items:
        say("No conversation matches.")
    if page.next:
        say(f"For more, add --cursor {page.next}")


def _draw(transcript: "Transcript") -> None:
    about = transcript.conversation
    say(f"{about.workflow_id}, user {about.user}{', handed off' if about.handed_off else ''}")
    if transcript.earlier:
        say(f"For earlier turns, add --cursor {transcript.earlier}")
    for turn in transcript.turns:
        ending = f"{turn.status} ({turn.reason})" if turn.reason else turn.status
        say(f"\n{moment(turn.entries[0].at)}  message {turn.message_id}  {ending}")
        for entry in turn.entries:
            for label, text in _lines(entry):
                say(f"  {label:<10} ", text)
        if turn.detail and turn.detail != getattr(turn.entries[0], "text", None):
            say(f"  {'why':<10} ", turn.detail)
    for card in transcript.confirmations:
        say(f"\nOpen confirmation {card.id}, until {moment(card.expires_at)}")
        say("  ", card.summary)


def _lines(entry: "Entry") -> list[tuple[str, str]]:
    if entry.kind == "card":
        fate = f"{entry.state}, decided by {entry.decided_by}" if entry.decided_by else entry.state
        return [("card", f"{entry.summary} [{fate}]"), ("  plan", compact(entry.plan, _CLIP))]
    if entry.kind == "resolved":
        return [("resolved", f"{entry.text} [{entry.write.key}, {moment(entry.at)}]")]
    if entry.kind != "call":
        return [
            (entry.kind.replace("_", " "), f"({entry.author}) {entry.text}" if entry.author else entry.text)
        ]
    marks = ", ".join(filter(None, (entry.outcome or "no answer yet", entry.call_id, entry.ledger_key)))
    lines = [("call", f"{entry.tool} {compact(entry.arguments, _CLIP)} [{marks}]")]
    seen = entry.view and entry.view.get("error", entry.view.get("data"))
    if entry.view:
        lines.append(("  model", compact(seen, _CLIP)))
    if entry.raw not in (None, seen):
        lines.append(("  raw", compact(entry.raw, _CLIP)))
    return lines
