"""The support conversation: Surecall's own, plus a ticket for staff when it is handed off."""

from datetime import timedelta
from typing import Any

from temporalio import workflow

# Without this, Temporal's sandbox would load SQLModel and the tables anew for every workflow.
with workflow.unsafe.imports_passed_through():
    from activities.back_office import TicketRequest, open_ticket
    from surecall import Turn
    from surecall.workflows import CONVERSATION, Conversation


@workflow.defn(name=CONVERSATION)
class SupportConversation(Conversation):
    @workflow.run
    async def run(self, start: Any = None) -> None:
        await super().run(start)

    async def after_turn(self, turn: Turn) -> None:
        if turn.reason == "hand_off":
            # This hook can run twice for one turn, so the ticket is keyed by the message.
            request = TicketRequest(
                tenant=self.address.tenant,
                conversation_id=self.address.conversation_id,
                message_id=turn.message_id,
                reason=turn.detail or turn.text,
            )
            await workflow.execute_activity(
                open_ticket,
                request,
                start_to_close_timeout=timedelta(seconds=30),
                summary="Open a staff ticket",
            )
