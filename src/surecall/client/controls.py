"""Pausing writes, or running them without their effect, and reading where the limits stand."""

from collections.abc import Awaitable, Callable, Collection
from typing import get_args

from surecall.admin import limit_usage
from surecall.api.controls import Control, ControlMode, LimitUsage
from surecall.api.errors import InvalidMessage
from surecall.api.page import Page
from surecall.api.validation import check_names, checked_reason
from surecall.store import controls
from surecall.store.database import Database


class Controls:
    """`client.controls`. Without a `tool` a control is on all writes, and with `tenant=None` on all tenants.

    Each change returns the controls that then bear on the tenant. This authenticates nobody.
    """

    def __init__(self, database: Callable[[], Awaitable[Database]]) -> None:
        self._database = database

    async def pause(
        self, tool: str | None = None, *, tenant: str | None, by: str, reason: str, undeployed: bool = False
    ) -> list[Control]:
        """Once this returns, no such write starts on any worker. Those that have started go on.

        A name that no worker has served is refused, unless `undeployed` says that the tool is yet to come.
        """
        return await self._put_on("pause", tool, tenant, by, reason, undeployed)

    async def shadow(
        self, tool: str | None = None, *, tenant: str | None, by: str, reason: str, undeployed: bool = False
    ) -> list[Control]:
        """Run everything but the effect. Such writes are recorded as `simulated`, and the user is told so."""
        return await self._put_on("shadow", tool, tenant, by, reason, undeployed)

    async def resume(
        self,
        tool: str | None = None,
        *,
        tenant: str | None,
        by: str,
        reason: str,
        mode: ControlMode | None = None,
    ) -> list[Control]:
        """Lift the control that was put on just this tool and tenant. Where both are on, give the `mode`."""
        check_names({"by": by}, tool=tool, tenant=tenant)
        if mode not in (None, *get_args(ControlMode)):
            raise InvalidMessage(f'The mode is {mode!r}. Use "pause" or "shadow", or leave it out.')
        await (await self._database()).write(controls.lift, mode, tool, tenant, by, checked_reason(reason))
        return await self.active(tenant=tenant)

    async def active(self, *, tenant: str | None) -> list[Control]:
        """The controls that bear on this tenant or, with `tenant=None`, on any."""
        check_names({}, tenant=tenant)
        return await (await self._database()).read(controls.listing, tenant)

    async def tools(self) -> list[str]:
        """The names of the writes and actions that workers have served."""
        return await (await self._database()).read(controls.served)

    async def limits(
        self,
        *,
        tenant: str | None,
        name: str | None = None,
        subject: str | None = None,
        agents: Collection[str] | None = None,
        cursor: str | None = None,
        limit: int = 50,
    ) -> Page[LimitUsage]:
        """Each limit's running totals, by the limit's name. `tenant=None` is every tenant.

        `subject` finds the totals of one user, payee or other value, in limits that are per that alone.
        """
        check_names({}, tenant=tenant, name=name, subject=subject)
        database = await self._database()
        return await database.read(limit_usage.listing, tenant, name, subject, agents, cursor, limit)

    async def limit_names(self, *, tenant: str, agents: Collection[str] | None = None) -> list[str]:
        """The limits that the tenant has totals of, in order."""
        check_names({"tenant": tenant})
        return await (await self._database()).read(limit_usage.names, tenant, agents)

    async def _put_on(
        self, mode: ControlMode, tool: str | None, tenant: str | None, by: str, reason: str, undeployed: bool
    ) -> list[Control]:
        check_names({"by": by}, tool=tool, tenant=tenant)
        why = checked_reason(reason)
        await (await self._database()).write(controls.put_on, mode, tool, tenant, by, why, undeployed)
        return await self.active(tenant=tenant)
