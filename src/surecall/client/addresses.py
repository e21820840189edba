"""A conversation's address, from what a caller gave."""

from surecall.api.errors import InvalidMessage
from surecall.api.messages import Address, Principal
from surecall.api.validation import checked


def address_for(principal: Principal, agent: str, conversation_id: str) -> Address:
    if not isinstance(principal, Principal):
        raise InvalidMessage("`principal` must be a Principal(tenant=..., user=...).")
    return checked_address(agent, principal.tenant, conversation_id)


def checked_address(agent: str, tenant: str, conversation_id: str) -> Address:
    return checked(Address, "conversation", agent=agent, tenant=tenant, conversation_id=conversation_id)
