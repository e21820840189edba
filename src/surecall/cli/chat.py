"""A conversation from a script: `send`, `receive`, `run`, `confirm`, `decline` and `cancel`."""

import asyncio
import secrets
import sys
from collections.abc import Awaitable, Callable
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from surecall.api.errors import InvalidMessage, Unavailable
from surecall.api.files import File
from surecall.api.messages import MAX_MESSAGE_CHARACTERS, Principal, TextTurn, Turn
from surecall.api.mode import Mode
from surecall.api.validation import checked
from surecall.cli.operator_options import require_database
from surecall.cli.output import JsonOption, as_json, print_json
from surecall.printable import inert, one_line
from surecall.rules.ledger import WAITING

if TYPE_CHECKING:
    from surecall.client import Chat

commands = typer.Typer()


STOPPED_STATUS = 3
TIMEOUT_SECONDS = 600

AgentName = Annotated[str, typer.Argument(metavar="AGENT", help="The agent's name.")]
ConversationId = Annotated[str, typer.Argument(metavar="CONVERSATION", help="Your ID for the conversation.")]
CardId = Annotated[str, typer.Argument(metavar="CONFIRMATION_ID", help="As `send` printed it.")]
Tenant = Annotated[str, typer.Option(help="The user's tenant.")]
User = Annotated[str, typer.Option(help="Who is speaking.")]
Roles = Annotated[list[str] | None, typer.Option("--role", help="A role of the user. Can be repeated.")]
Paths = Annotated[list[Path] | None, typer.Option("--file", help="A file to attach. Can be repeated.")]
Locale = Annotated[str | None, typer.Option(help="The user's language, such as zh-CN.")]
DecisionId = Annotated[str | None, typer.Option(help="Deciding twice under one ID is one decision.")]
Timeout = Annotated[int, typer.Option(min=1, max=86_400, metavar="SECONDS", help="How long to wait.")]


@commands.command()
def send(
    agent: AgentName,
    conversation: ConversationId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The message, or - for standard input.")] = "",
    *,
    tenant: Tenant,
    user: User,
    paths: Paths = None,
    message_id: Annotated[str | None, typer.Option(help="Sending one ID twice gives one turn.")] = None,
    roles: Roles = None,
    locale: Locale = None,
    mode: Annotated[
        Literal["AUTO", "ANY", "NONE", "VALIDATED"] | None,
        typer.Option(case_sensitive=False, help="Whether the model may or must call tools."),
    ] = None,
    allow: Annotated[list[str] | None, typer.Option(help="Allow only this tool. Can be repeated.")] = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    json: JsonOption = False,
) -> None:
    """Send a message, and print the answer or the confirmations that it waits for."""
    said = _standard_input() if text == "-" else text
    chosen = checked(Mode, name=mode or "AUTO", allow=allow or None) if mode or allow else None
    message_id, files = _or_new(message_id), _files(paths)
    turn = _request(
        agent,
        conversation,
        _principal(tenant, user, roles, locale),
        lambda chat: chat.send(
            said, files=files, message_id=message_id, mode=chosen, timeout=timedelta(seconds=timeout)
        ),
        f" To repeat it, pass --message-id {message_id}",
    )
    _print(turn, json)


@commands.command()
def receive(
    agent: AgentName,
    conversation: ConversationId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The message, or - for standard input.")],
    *,
    tenant: Tenant,
    user: User,
    message_id: Annotated[str, typer.Option(help="The channel's ID of the message. One ID has one effect.")],
    sent_at: Annotated[
        datetime | None,
        typer.Option(
            parser=datetime.fromisoformat,
            metavar="TIME",
            help="When it was sent, as in 2027-01-02T14:03:00Z.",
        ),
    ] = None,
    locale: Locale = None,
    roles: Roles = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    json: JsonOption = False,
) -> None:
    """Take a text channel's message, where a yes or a no decides a card, and print the text to send back."""
    said = _standard_input() if text == "-" else text
    turn = _request(
        agent,
        conversation,
        _principal(tenant, user, roles, locale),
        lambda chat: chat.receive(
            said, message_id=message_id, sent_at=sent_at, timeout=timedelta(seconds=timeout)
        ),
    )
    _print(turn, json)


@commands.command()
def run(
    agent: AgentName,
    run_id: Annotated[str, typer.Argument(metavar="RUN_ID", help="Your ID for the job. One ID runs once.")],
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The job, or - for standard input.")] = "",
    *,
    tenant: Tenant,
    user: Annotated[str, typer.Option(help="On whose behalf it runs.")],
    paths: Paths = None,
    untrusted: Annotated[bool, typer.Option("--untrusted", help="TEXT is a third party's.")] = False,
    roles: Roles = None,
    locale: Locale = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    json: JsonOption = False,
) -> None:
    """Do one job with no user present, and print its answer or its output."""
    from surecall.client.chat import compose_run

    said, files = _standard_input() if text == "-" else text, _files(paths)
    turn = _request(
        agent,
        run_id,
        _principal(tenant, user, roles, locale),
        lambda chat: chat.deliver(
            compose_run(chat.principal, said, files, untrusted=untrusted), timedelta(seconds=timeout), files
        ),
    )
    _print(turn, json)


def _files(paths: list[Path] | None) -> list[File]:
    files = [File.from_path(path) for path in paths or ()]
    if files and not any(file.problem for file in files):
        require_database()
    return files


def _principal(tenant: str, user: str, roles: list[str] | None, locale: str | None) -> Principal:
    attributes = {"locale": locale} if locale else {}
    return checked(Principal, tenant=tenant, user=user, roles=roles or (), attributes=attributes)


def _decision(approve: bool) -> Callable[..., None]:
    def decide(
        agent: AgentName,
        conversation: ConversationId,
        confirmation_id: CardId,
        tenant: Tenant,
        user: User,
        decision_id: DecisionId = None,
        roles: Roles = None,
        timeout: Timeout = TIMEOUT_SECONDS,
        json: JsonOption = False,
    ) -> None:
        decision_id = _or_new(decision_id)
        turn = _request(
            agent,
            conversation,
            checked(Principal, tenant=tenant, user=user, roles=roles or ()),
            lambda chat: (chat.confirm if approve else chat.decline)(
                confirmation_id, decision_id=decision_id, timeout=timedelta(seconds=timeout)
            ),
            f" To repeat it, pass --decision-id {decision_id}",
        )
        _print(turn, json)

    return decide


commands.command("confirm", help="Approve a confirmation, and print what came of it.")(_decision(True))
commands.command("decline", help="Decline a confirmation, and print the answer.")(_decision(False))


@commands.command()
def cancel(
    agent: AgentName,
    conversation: ConversationId,
    tenant: Tenant,
    user: User,
    message_id: Annotated[str | None, typer.Option(help="Stop this message's turn, and no other.")] = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    json: JsonOption = False,
) -> None:
    """Stop the running turn and withdraw its confirmations. A write in flight is finished first."""
    principal = checked(Principal, tenant=tenant, user=user)
    turn = _request(
        agent,
        conversation,
        principal,
        lambda chat: chat.cancel(message_id=message_id, timeout=timedelta(seconds=timeout)),
    )
    _print(turn, json)


def is_fault(turn: Turn) -> bool:
    return turn.status == "stopped" and turn.reason not in ("cancelled", "superseded")


def _or_new(given: str | None) -> str:
    return secrets.token_hex(8) if given is None else given


def _standard_input() -> str:
    limit = 2 * MAX_MESSAGE_CHARACTERS
    try:
        with open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False) as piped:
            text = piped.read(limit)
    except UnicodeError:
        raise InvalidMessage("Standard input is not UTF-8 text. Convert it, as `iconv` does.") from None
    if len(text) == limit:
        raise InvalidMessage(
            f"The message is too long: the limit is {MAX_MESSAGE_CHARACTERS:,} characters. Shorten it."
        )
    return text.rstrip("\n")


def _request(
    agent: str,
    conversation: str,
    principal: Principal,
    ask: Callable[["Chat"], Awaitable[Turn | None]],
    how_to_repeat: str = "",
) -> Turn | None:
    from surecall.client import connect

    async def request() -> Turn | None:
        client = await connect()
        try:
            return await ask(client.conversation(agent, conversation, principal=principal))
        except Unavailable as error:
            raise type(error)(f"{error}{how_to_repeat}") from None
        finally:
            await client.aclose()

    return asyncio.run(request())


def _print(turn: Turn | None, json: bool) -> None:
    if json:
        print_json(turn)
    else:
        print(inert("\n".join(_lines(turn))) if turn else "No turn is running.")
    if turn and is_fault(turn):
        print(inert(f"Error: the turn stopped ({turn.reason}). {turn.detail or ''}"), file=sys.stderr)
        raise typer.Exit(STOPPED_STATUS)


def _lines(turn: Turn) -> list[str]:
    if isinstance(turn, TextTurn):
        return [turn.reply]
    output = [] if turn.output is None else [as_json(turn.output)]
    lines = [*turn.notices, *output, *filter(None, [turn.text]), *(f"Source: {it}" for it in turn.citations)]
    for write in turn.writes:
        # What finishes later is followed up by its key.
        detail = write.key if write.state in WAITING else as_json(write.receipt)
        lines += [f"Write {write.state}: {write.tool} {detail}"]
    for card in turn.confirmations:
        lines += [
            f"Confirmation {card.id}: {one_line(card.summary)}",
            *(f"  warning: {warning}" for warning in card.warnings),
            f"  plan: {as_json(card.plan)}",
            f"  expires: {card.expires_at.isoformat(timespec='seconds')}",
        ]
    return lines or [f"({turn.status}: {turn.reason})"]
