"""The dependencies that say who is calling, and what they can reach."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Path, Request
from fastapi.requests import HTTPConnection
from fastapi.security import HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param

from surecall.api.errors import UnknownAgent
from surecall.api.messages import Address, Name, Principal
from surecall.client import Chat
from surecall.client.addresses import checked_address
from surecall.server.problems import Problem, no_conversation
from surecall.server.service import Service
from surecall.server.tokens import Verifier, unauthenticated

_CALLER = "surecall.caller"


@dataclass(frozen=True)
class Caller:
    service: Service
    principal: Principal
    expires: float | None
    """When the token does, as a Unix time. The host's own dependency gives none."""

    @property
    def is_operator(self) -> bool:
        return self.service.settings.operator_role in self.principal.roles

    def check_agent(self, agent: str) -> None:
        if agent not in self.service.agents:
            raise Problem(404, UnknownAgent.code, "There is no such agent. GET /v1/me lists them.")

    def conversation(self, agent: str, conversation_id: str) -> "Conversation":
        self.check_agent(agent)
        return Conversation(self, checked_address(agent, self.principal.tenant, conversation_id))


@dataclass(frozen=True)
class Conversation:
    """An address in the caller's tenant. It need not exist, or be the caller's."""

    caller: Caller
    address: Address

    async def chat(self) -> Chat:
        """As the caller. A message creates the conversation, and the workflow refuses all but its owner."""
        return await self._chat(self.caller.principal)

    async def own_chat(self) -> Chat:
        """As the caller, who must own it. So a stranger learns nothing from how the workflow answers."""
        if await self._owner() != self.caller.principal.user:
            raise no_conversation()
        return await self.chat()

    async def owners_chat(self) -> Chat:
        """As whoever owns it, which is how staff act."""
        return await self._chat(Principal(tenant=self.address.tenant, user=await self._owner()))

    async def _owner(self) -> str:
        records, address = await self.caller.service.records(), self.address
        return await records.owner(address.agent, address.conversation_id, tenant=address.tenant)

    async def _chat(self, principal: Principal) -> Chat:
        client = await self.caller.service.client()
        return client.conversation(self.address.agent, self.address.conversation_id, principal=principal)


class ByToken(HTTPBearer):
    def __init__(self, service: Service) -> None:
        super().__init__(bearerFormat="JWT", scheme_name="bearer")
        self._service, self._verifier = service, Verifier(service.settings)

    async def __call__(self, request: HTTPConnection) -> None:
        if not (token := _bearer(request)):
            raise unauthenticated("Send a token in the header `Authorization: Bearer TOKEN`.")
        _admit(request, Caller(self._service, *await self._verifier.verify(token)))


def by_host(service: Service, dependency: Callable[..., Any]) -> Callable[..., Any]:
    async def authenticate(request: Request, principal: Annotated[object, Depends(dependency)]) -> None:
        if not principal:
            raise Problem(401, "unauthenticated", "Sign in first.")
        if not isinstance(principal, Principal):
            raise TypeError(f"The `principal` dependency gave a {type(principal).__name__}, not a Principal.")
        # Another site's page can make a browser post with its cookies, but with none of these marks.
        is_own_page = request.headers.get("sec-fetch-site") == "same-origin"
        if request.method == "POST" and not (is_own_page or _bearer(request)):
            require_json(request)
        _admit(request, Caller(service, principal, None))

    return authenticate


def require_json(request: Request) -> None:
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        raise Problem(415, "unsupported_media_type", "Send the header `Content-Type: application/json`.")


def _bearer(request: HTTPConnection) -> str:
    scheme, token = get_authorization_scheme_param(request.headers.get("authorization"))
    return token if scheme.lower() == "bearer" else ""


def _admit(request: HTTPConnection, caller: Caller) -> None:
    caller.service.rate.spend(caller.principal)
    request.scope[_CALLER] = caller


def caller_of(request: Request) -> Caller:
    caller: Caller = request.scope[_CALLER]
    return caller


async def _caller(request: Request) -> Caller:
    return caller_of(request)


async def require_operator(request: Request) -> None:
    if not caller_of(request).is_operator:
        raise Problem(403, "not_an_operator", "Only an operator may do this.")


async def _conversation(
    request: Request,
    agent: Annotated[Name, Path()],
    conversation_id: Annotated[Name, Path(description="Your own, unique in the tenant. Percent-encode it.")],
) -> Conversation:
    return caller_of(request).conversation(agent, conversation_id)


TheCaller = Annotated[Caller, Depends(_caller)]
TheConversation = Annotated[Conversation, Depends(_conversation)]
