"""Speaking to a conversation from one of the application's own workflows."""

from surecall.core import steps
from surecall.core.messages import Address, Message, Principal, Turn
from surecall.core.modes import Mode
from surecall.core.scrub import scrub_text
from surecall.core.steps import SendRequest
from surecall.workflows import labels, running


async def send_notice(
    agent: str,
    conversation_id: str,
    *,
    principal: Principal,
    text: str,
    message_id: str,
    mode: Mode | None = None,
) -> Turn:
    """Tell the model something, opening the conversation if need be, and return its answer for the user."""
    request = SendRequest(
        address=Address(agent=agent, tenant=principal.tenant, conversation_id=conversation_id),
        message=Message(
            principal=principal, message_id=message_id, text=scrub_text(text), kind="notice", mode=mode
        ),
    )
    return await running.start(
        steps.SEND, request, Turn, f"Notify conversation {labels.quoted(conversation_id)}"
    )
