"""`surecall pause`, `shadow`, `resume`, `controls` and `limits`. None of them needs Temporal."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

import typer

from surecall.api.controls import Control, ControlMode, LimitUsage
from surecall.api.errors import InvalidMessage
from surecall.cli.operator_options import AnyTenantOption, CursorOption, moment, say, with_records
from surecall.cli.output import JsonOption, print_json

if TYPE_CHECKING:
    from surecall.client.controls import Controls

T = TypeVar("T")

commands = typer.Typer()

Tool = Annotated[str | None, typer.Argument(metavar="[TOOL]", help="Without it, every write and action.")]
By = Annotated[str, typer.Option(help="Who does this, for the audit.")]
Reason = Annotated[str, typer.Option(help="Why, for the audit. The tenant's operators can read it.")]
AllTenants = Annotated[bool, typer.Option("--all-tenants", help="In place of --tenant.")]


def _putting_on(mode: ControlMode) -> Callable[..., None]:
    def put_on(
        tool: Tool = None,
        *,
        by: By,
        reason: Reason,
        tenant: AnyTenantOption = None,
        all_tenants: AllTenants = False,
        undeployed: Annotated[bool, typer.Option("--undeployed", help="The tool is yet to come.")] = False,
        as_json: JsonOption = False,
    ) -> None:
        _require_scope(tenant, all_tenants)
        active = _with_controls(
            lambda it: (it.pause if mode == "pause" else it.shadow)(
                tool, tenant=tenant, by=by, reason=reason, undeployed=undeployed
            )
        )
        _print(active, as_json)

    return put_on


commands.command("pause", help="Stop writes from starting, on every worker.")(_putting_on("pause"))
commands.command("shadow", help="Run writes without their effect, as a trial.")(_putting_on("shadow"))


@commands.command()
def resume(
    tool: Tool = None,
    *,
    by: By,
    reason: Reason,
    tenant: AnyTenantOption = None,
    all_tenants: AllTenants = False,
    mode: Annotated[Literal["pause", "shadow"] | None, typer.Option(help="Which, where both are on.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Lift the pause or the shadow that was put on just this tool and tenant."""
    _require_scope(tenant, all_tenants)
    _print(
        _with_controls(lambda it: it.resume(tool, tenant=tenant, by=by, reason=reason, mode=mode)), as_json
    )


@commands.command()
def controls(tenant: AnyTenantOption = None, as_json: JsonOption = False) -> None:
    """List the pauses and shadows that are on."""
    _print(_with_controls(lambda it: it.active(tenant=tenant)), as_json)


@commands.command()
def limits(
    tenant: AnyTenantOption = None,
    name: Annotated[str | None, typer.Option(help="Only this limit's totals.")] = None,
    subject: Annotated[str | None, typer.Option(help="Only the totals of this user or other value.")] = None,
    limit: int = 50,
    cursor: CursorOption = None,
    as_json: JsonOption = False,
) -> None:
    """List how much of each limit is used, and by whom."""
    page = _with_controls(
        lambda it: it.limits(tenant=tenant, name=name, subject=subject, cursor=cursor, limit=limit)
    )
    if as_json:
        print_json(page)
        return
    for it in page.items:
        say(f"{it.tenant}  {it.name}  ", f"{it.subject or '(erased)'}  {_amounts(it)}")
    if not page.items:
        say("No total matches." if name or subject else "No write counts towards a limit.")
    if page.next:
        say(f"For more, add --cursor {page.next}")


def _amounts(usage: LimitUsage) -> str:
    maximum = "" if usage.maximum is None else f" of {usage.maximum:f}"
    window = f"in {timedelta(seconds=usage.window_seconds)}" if usage.window_seconds else "ever"
    return f"{usage.used:f}{maximum} {window.removesuffix(', 0:00:00')}"


def _require_scope(tenant: str | None, all_tenants: bool) -> None:
    if (tenant is None) != all_tenants:
        raise InvalidMessage("Give exactly one of --tenant and --all-tenants.")


def _with_controls(work: Callable[["Controls"], Awaitable[T]]) -> T:
    from surecall.client.controls import Controls

    return with_records(lambda records: work(Controls(records._database)))


def _print(active: list[Control], as_json: bool) -> None:
    if as_json:
        print_json(active)
        return
    for it in active:
        scope = f"{it.tool or 'all tools'}  {it.tenant or 'all tenants'}"
        say(f"{it.mode:<6}  {scope}  since {moment(it.since)}, by {it.by}")
        say("  ", it.reason)
    if not active:
        say("No pause or shadow is on.")
