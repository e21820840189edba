"""The requests for approval, as one person at the terminal decides them for staff and for the user."""

import json
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from surecall.api.approvals import ApprovalRequest
from surecall.api.errors import InvalidMessage
from surecall.api.messages import Principal
from surecall.base_models import Json, JsonObject
from surecall.client import Client

COMMANDS = ("/approve", "/edit", "/deny", "/withdraw")


@dataclass(frozen=True)
class Item:
    number: int
    request: ApprovalRequest
    user: str
    """Whom the terminal chats as."""
    decider: Principal | None
    """Who may approve it now. None where `Demo.staff` has nobody who may."""


@dataclass
class Desk:
    client: Client
    user: Principal
    staff: Sequence[Principal]
    _numbers: dict[str, int] = field(default_factory=dict)
    _shown: list[Item] = field(default_factory=list)

    async def waiting(self) -> list[Item]:
        """In any conversation. A request keeps its number when it is edited."""
        found: dict[str, Item] = {}
        for principal in (self.user, *self.staff):
            for request in (await self.client.approvals.list(principal=principal)).items:
                key = request.write.key
                if request.state == "waiting" and not (key in found and found[key].decider):
                    number = self._numbers.setdefault(key, len(self._numbers) + 1)
                    found[key] = Item(
                        number, request, self.user.user, principal if request.may_decide else None
                    )
        return sorted(found.values(), key=lambda it: it.number)

    async def news(self) -> list[Item]:
        """Those that are new or have changed. The caller shows them, and only then can they be decided."""
        before, self._shown = self._shown, await self.waiting()
        return [it for it in self._shown if it not in before]

    def forget_shown(self) -> None:
        self._shown = []

    async def obey(self, command: str, rest: str) -> ApprovalRequest:
        item, rest = self._choose(command, rest)
        request, approvals = item.request, self.client.approvals
        if rest and command in ("/approve", "/withdraw"):
            raise InvalidMessage(f"{command} takes only a request's number, as in {command} #{item.number}.")
        if command == "/withdraw":
            return await approvals.withdraw(request.id, principal=self.user)
        if item.decider is None:
            raise InvalidMessage(f"You cannot act for the one whose turn it is. {remedy(request)}")
        if command == "/deny":
            return await approvals.decide(
                request.id, principal=item.decider, approve=False, reason=rest or None
            )
        edit = _edit(rest, request.editable) if command == "/edit" else None
        return await approvals.decide(request.id, principal=item.decider, approve=True, edit=edit)

    def _choose(self, command: str, rest: str) -> tuple[Item, str]:
        named = re.match(r"#(\d{1,9})\b\s*", rest)
        items = [it for it in self._shown if not named or it.number == int(named[1])]
        if not items:
            raise InvalidMessage(
                f"No request {f'#{named[1]} ' if named else ''}is waiting. /requests lists those that are, "
                "and a card takes y or n."
            )
        if len(items) > 1:
            raise InvalidMessage(
                f"Several requests are waiting. Name one, as in {command} #{items[0].number}."
            )
        return items[0], rest[named.end() :] if named else rest


def remedy(request: ApprovalRequest) -> str:
    if request.role is None:
        return f"Start with --user {request.requested_by}."
    return f'Give the app Demo(staff=[...]), with one more Principal whose roles hold "{request.role}".'


def _edit(typed: str, editable: JsonObject) -> JsonObject:
    with suppress(ValueError):
        pairs = [word.split("=", 1) for word in shlex.split(typed)]
        if edit := {name: _value(text, editable.get(name)) for name, text in pairs}:
            return edit
    raise InvalidMessage(f"Type /edit NAME=VALUE. You may change: {', '.join(editable) or 'nothing'}.")


def _value(text: str, present: Json) -> Json:
    """Text replaces text. Anything else is read as JSON, with decimals left exact for the tool to parse."""
    if not isinstance(present, str):
        with suppress(ValueError):
            return json.loads(text, parse_float=float if isinstance(present, float) else str)
    return text
