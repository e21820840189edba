"""`surecall show` and `surecall conversations`."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from surecall.api.errors import InvalidMessage, UnknownConversation
from surecall.cli.operator_options import (
    AnyTenantOption,
    CursorOption,
    TenantOption,
    compact,
    counted,
    moment,
    say,
    with_records,
)
from surecall.cli.output import JsonOption, print_json

if TYPE_CHECKING:
    from surecall.admin.search import Match
    from surecall.admin.timeline import CallRecord, Entry, ResponseRecord, Transcript, TurnRecord
    from surecall.api.file_refs import FileRef
    from surecall.client.records import Records
    from surecall.quality.feedback import Labels

commands = typer.Typer()

_CLIP = 200
_OUTPUT_CLIP = 2_000


@commands.command()
def show(
    name: Annotated[
        str,
        typer.Argument(
            metavar="ID|AGENT", help="Any ID, such as an order number or a trace ID. Or an agent."
        ),
    ],
    conversation: Annotated[
        str | None, typer.Argument(metavar="[CONVERSATION]", help="After an agent. Needs --tenant.")
    ] = None,
    tenant: AnyTenantOption = None,
    limit: Annotated[int, typer.Option(help="How many of the latest turns.")] = 50,
    cursor: CursorOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a conversation as a timeline: what was said, and each model round, call and card."""

    async def read(records: "Records") -> tuple["Transcript", list["Match"]]:
        if conversation is not None:
            if tenant is None:
                raise InvalidMessage("A conversation ID is unique only within a tenant. Add --tenant.")
            return await records.transcript(name, conversation, tenant=tenant, cursor=cursor, limit=limit), []
        matches = await _in_one_conversation(records, name, tenant)
        found = max(matches, key=lambda match: int(match.cursor or 0))
        page = partial(
            records.transcript, found.agent, found.conversation_id, tenant=found.tenant, limit=limit
        )
        latest = await page(cursor=cursor)
        if cursor or not found.cursor or int(found.cursor) > int(latest.earlier or 0):
            return latest, matches
        return await page(cursor=found.cursor), matches

    transcript, matches = with_records(read)
    if as_json:
        print_json(dict(transcript) | {"matches": matches})
    else:
        _draw(transcript, matches)


async def _in_one_conversation(records: "Records", id: str, tenant: str | None) -> list["Match"]:
    from surecall.admin.search import MAX_MATCHES

    matches = await records.find(id, tenant=tenant)
    if not matches:
        raise UnknownConversation(
            f"No conversation has {id!r}. Give the whole ID, and check SURECALL_DATABASE_URL. "
            "It may also have been erased."
        )
    if len(several := {match.workflow_id: match for match in matches[::-1]}) > 1:
        count = f"{'at least ' if len(matches) == MAX_MATCHES else ''}{len(several)}"
        listed = "".join(
            f"\n  {it.workflow_id}  ({it.kind}, {moment(it.at)})"
            for it in sorted(several.values(), key=lambda it: it.at, reverse=True)
        )
        raise InvalidMessage(f"{id!r} matches {count} conversations. Show one by its workflow ID:{listed}")
    return matches


@commands.command()
def conversations(
    tenant: TenantOption,
    user: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
    handed_off: Annotated[bool, typer.Option("--handed-off", help="Only those that a person has.")] = False,
    limit: int = 50,
    cursor: CursorOption = None,
    as_json: JsonOption = False,
) -> None:
    """List a tenant's conversations, the latest activity first."""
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
        say(f"{moment(it.active_at)}  {it.agent}  {it.conversation_id}  user {it.user}{note}")
    if not page.items:
        say("No conversation matches.")
    if page.next:
        say(f"For more, add --cursor {page.next}")


def _draw(transcript: "Transcript", matches: list["Match"]) -> None:
    about = transcript.conversation
    say(f"{about.workflow_id}, user {about.user}{', handed off' if about.handed_off else ''}")
    for match in matches:
        if match.message_id:
            say(f"The {match.kind} is in message {match.message_id}")
    if transcript.earlier:
        say(f"For earlier turns, add --cursor {transcript.earlier}")
    for turn in transcript.turns:
        ending = f"{turn.status} ({turn.reason})" if turn.reason else turn.status
        say(f"\n{moment(turn.entries[0].at)}  message {turn.message_id}  {ending}")
        for label, text in _timeline(turn):
            say(f"  {label:<10} ", text)
    for card in transcript.confirmations:
        say(f"\nOpen confirmation {card.id}, until {moment(card.expires_at)}")
        for line in (card.summary, *card.warnings):
            say("  ", line)


def _timeline(turn: "TurnRecord") -> Iterator[tuple[str, str]]:
    opening, *entries = turn.entries
    entries.sort(key=lambda entry: entry.at)  # Delegates that run side by side take turns.
    yield from _lines(opening)
    # A step is stored once its response is in, so the turn began that much earlier.
    lead = turn.responses[0].seconds if turn.responses else 0
    for response in turn.responses:
        while entries and entries[0].at < response.at:
            yield from _lines(entries.pop(0))
        yield f"+{duration((response.at - opening.at).total_seconds() + lead)}", _round(response)
        yield from [("  thought", response.thoughts)] if response.thoughts else ()
        for label, used in (
            ("searched", response.queries),
            ("opened", response.urls),
            ("ran", response.code),
        ):
            yield from ((f"  {label}", compact(it, _OUTPUT_CLIP)) for it in used)
    for entry in entries:
        yield from _lines(entry)
    if turn.detail and turn.detail != getattr(opening, "text", None):
        yield "why", turn.detail
    for flag in turn.flags:
        yield "flag", f"{flag.kind.replace('_', ' ')}: {flag.text}"
    if judge := turn.labels.judge:
        yield "judge", f"{judge.verdict}, says {_model(judge.model, judge.stand_in)}: {judge.reason}"
    if said := labels_in_words(turn.labels):
        yield "feedback", said


def _round(response: "ResponseRecord") -> str:
    who = _model(response.model, response.stand_in) if response.model else f"no reply ({response.outcome})"
    ids = [
        f"{kind} {it}"
        for kind, it in (("response", response.response_id), ("trace", response.trace_id))
        if it
    ]
    agent = [f"as {response.agent} version {response.version}"] if response.agent else []
    took = f"{who} took {duration(response.seconds)}"
    return ", ".join([took, counted(response.tokens, "token"), *ids, *agent])


def _model(name: str, stand_in: bool) -> str:
    return f"{name} (stand-in)" if stand_in else name


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"


def labels_in_words(labels: "Labels") -> str:
    said = []
    if labels.right is not None:
        said.append(f"the answer was {'right' if labels.right else 'wrong'}")
    if labels.tools is not None:
        said.append(f"it should have called {', '.join(labels.tools) or 'nothing'}")
    return "; ".join(said)


def _record(call: "CallRecord") -> str:
    said = [f"{layer} {verdict}" for layer, verdict in call.verdicts.items() if verdict != "not_reached"]
    if call.attempts:
        said.insert(0, f"took {duration(call.seconds or 0)} in {counted(call.attempts, 'attempt')}")
    return ", ".join([*said, f"version {call.version}"] if call.version else said) or "no such tool"


def _lines(entry: "Entry") -> list[tuple[str, str]]:
    if entry.kind == "card":
        fate = f"{entry.state}, decided by {entry.decided_by}" if entry.decided_by else entry.state
        warnings = [("  warning", warning) for warning in entry.warnings]
        return [("card", f"{entry.summary} [{fate}]"), *warnings, ("  plan", compact(entry.plan, _CLIP))]
    if entry.kind == "resolved":
        return [("resolved", f"{entry.text} [{entry.write.key}, {moment(entry.at)}]")]
    if entry.kind != "call":
        text = f"({speaker}) {entry.text}" if (speaker := entry.author or entry.agent) else entry.text
        output = [] if entry.output is None else [("  output", compact(entry.output, _OUTPUT_CLIP))]
        sources = [("  source", str(it)) for it in entry.citations]
        return [(entry.kind.replace("_", " "), text), *output, *sources, *map(_file, entry.files)]
    outcome, origin = entry.outcome or "no answer yet", "preloaded" if entry.preloaded else None
    marks = ", ".join(filter(None, (outcome, origin, entry.call_id, entry.ledger_key)))
    by = f"({entry.agent}, for {entry.parent_call_id}) " if entry.parent_call_id else ""
    lines = [
        ("call", f"{by}{entry.tool} {compact(entry.arguments, _CLIP)} [{marks}]"),
        ("  record", _record(entry)),
    ]
    seen = entry.view and entry.view.get("error", entry.view.get("data"))
    if entry.delegated_to:
        lines.append(("  delegate", entry.delegated_to))
    if entry.transferred_to:
        lines.append(("transfer", f"to {entry.transferred_to}"))
    elif entry.view:
        lines.append(("  model", compact(seen, _CLIP)))
    if entry.raw not in (None, seen):
        lines.append(("  raw", compact(entry.raw, _CLIP)))
    for step in entry.approvals:
        who = [step.by and f"by {step.by}", step.role and f"as {step.role}"]
        said = [
            step.outcome,
            *who,
            step.edit and compact(step.edit, _CLIP),
            step.reason and f"({step.reason})",
        ]
        lines.append(("  approval", f"{' '.join(str(it) for it in said if it)} [{moment(step.at)}]"))
    if entry.reference:
        lines.append(("  provider", f"reference {entry.reference}"))
    if entry.write and entry.write_state not in (None, entry.write.state):
        lines.append(("  write", f"now {entry.write_state}"))
    return [*lines, *map(_file, entry.files)]


def _file(ref: "FileRef") -> tuple[str, str]:
    return "  file", f"{ref.name}, {ref.media_type}, {ref.size:,} bytes [{ref.id}]"
