"""`surecall approvals`: the writes that wait for people, as one of those people."""

import json
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

import typer

from surecall.api.approvals import ApprovalRequest
from surecall.api.errors import InvalidMessage
from surecall.api.messages import Principal
from surecall.api.validation import checked
from surecall.base_models import Json, JsonObject
from surecall.cli.chat import TIMEOUT_SECONDS, DecisionId, Roles, Timeout
from surecall.cli.operator_options import CursorOption, TenantOption, compact, moment, say, with_client
from surecall.cli.output import JsonOption, print_json

commands = typer.Typer()
approvals = typer.Typer(help="Read and decide the writes that await approval.", no_args_is_help=True)
commands.add_typer(approvals, name="approvals")

Id = Annotated[str, typer.Argument(metavar="ID", help="As `approvals list` printed it.")]
User = Annotated[str, typer.Option(help="Who you are.")]


@approvals.command("list")
def list_approvals(
    tenant: TenantOption,
    user: User,
    roles: Roles = None,
    limit: int = 50,
    cursor: CursorOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the requests that wait for one of these roles, and the user's own. The oldest come first."""
    who = _principal(tenant, user, roles)
    page = with_client(lambda client: client.approvals.list(principal=who, cursor=cursor, limit=limit))
    if as_json:
        print_json(page)
        return
    for it in page.items:
        say(f"{it.id}  {moment(it.requested_at)}  asked by {it.requested_by}  {standing(it)}")
        say("  ", it.summary)
    if not page.items:
        say("No request waits for this user." if roles else "This user has no request. Staff add --role.")
    if page.next:
        say(f"For more, add --cursor {page.next}")


@approvals.command()
def show(id: Id, tenant: TenantOption, user: User, roles: Roles = None, as_json: JsonOption = False) -> None:
    """Show a request with its plan, as it stands now."""
    who = _principal(tenant, user, roles)
    _print(with_client(lambda client: client.approvals.get(id, principal=who)), as_json)


@approvals.command()
def approve(
    id: Id,
    tenant: TenantOption,
    user: User,
    roles: Roles = None,
    edits: Annotated[
        list[str] | None,
        typer.Option("--edit", metavar="NAME=JSON", help="Change an argument, as in amount=600. Repeatable."),
    ] = None,
    reason: Annotated[str | None, typer.Option(help="For the audit.")] = None,
    decision_id: DecisionId = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    as_json: JsonOption = False,
) -> None:
    """Approve a request. After the last approval, wait for its write."""
    who, edit, wait = _principal(tenant, user, roles), _edit_of(edits or []), timedelta(seconds=timeout)
    request = with_client(
        lambda client: client.approvals.decide(
            id, principal=who, approve=True, edit=edit, reason=reason, decision_id=decision_id, timeout=wait
        )
    )
    _print(request, as_json)
    if edit and not as_json and request.state == "waiting" and user not in request.approved_by:
        say("Your edit changed more of the plan than you gave, so you have not approved it.")
        say(f"Read it, and approve {request.id} when it is your turn.")


@approvals.command()
def deny(
    id: Id,
    tenant: TenantOption,
    user: User,
    reason: Annotated[str, typer.Option(help="The user who asked is shown this.")],
    roles: Roles = None,
    decision_id: DecisionId = None,
    timeout: Timeout = TIMEOUT_SECONDS,
    as_json: JsonOption = False,
) -> None:
    """Deny a request. This ends it."""
    who, wait = _principal(tenant, user, roles), timedelta(seconds=timeout)
    request = with_client(
        lambda client: client.approvals.decide(
            id, principal=who, approve=False, reason=reason, decision_id=decision_id, timeout=wait
        )
    )
    _print(request, as_json)


@approvals.command()
def withdraw(
    id: Id, tenant: TenantOption, user: User, timeout: Timeout = TIMEOUT_SECONDS, as_json: JsonOption = False
) -> None:
    """Take back the user's own request."""
    who, wait = _principal(tenant, user, None), timedelta(seconds=timeout)
    _print(with_client(lambda client: client.approvals.withdraw(id, principal=who, timeout=wait)), as_json)


def _principal(tenant: str, user: str, roles: list[str] | None) -> Principal:
    return checked(Principal, tenant=tenant, user=user, roles=roles or ())


def _edit_of(edits: list[str]) -> JsonObject:
    edit: JsonObject = {}
    for name, _, text in (it.partition("=") for it in edits):
        if name in edit:
            raise InvalidMessage(f"--edit names {name} twice. Give each argument once.")
        edit[name] = _value(name, text)
    return edit


def _value(name: str, text: str) -> Json:
    def exact(number: str) -> float:
        if Decimal(repr(float(number))) != Decimal(number):
            raise ValueError(number)
        return float(number)

    try:
        return json.loads(text, parse_float=exact)
    except (ValueError, RecursionError):
        raise InvalidMessage(
            f"--edit {name} needs a value in JSON. Write a number as amount=600, and text or a number of "
            "over 15 digits in quotes, as in 'note=\"Late\"'."
        ) from None


def standing(request: ApprovalRequest) -> str:
    if request.state != "waiting":
        return request.state
    return f"waits for {request.needed} of role {request.role}" if request.role else "waits for the user"


def _print(request: ApprovalRequest, as_json: bool) -> None:
    if as_json:
        print_json(request)
        return
    write = request.write
    say(f"{request.id}  {standing(request)}")
    for label, text in (
        ("summary", request.summary),
        *(("warning", it) for it in request.warnings),
        ("plan", compact(request.plan)),
        ("asked by", f"{request.requested_by}, {moment(request.requested_at)}"),
        ("conversation", f"{request.agent} {request.conversation_id}"),
        ("approved by", ", ".join(request.approved_by)),
        ("over limits", ", ".join(request.over_limits)),
        ("editable", request.editable and compact(request.editable)),
        ("expires", request.state == "waiting" and moment(request.expires_at)),
        ("write", " ".join(filter(None, (write.key, write.state, write.code)))),
        ("reason", write.reason),
        ("receipt", write.receipt and compact(write.receipt)),
    ):
        if text:
            say(f"  {label:<13}", str(text))
