"""What a tool, a check or a hook is told about the call."""

from dataclasses import dataclass

from surecall.api.messages import Principal


@dataclass(frozen=True, slots=True)
class Context:
    """Filled in by Surecall and never declared to the model, so the model cannot choose an identity."""

    principal: Principal
    """The authenticated user for whom the call is made."""
    agent: str = ""
    """The agent's name."""
    conversation_id: str = ""
    message_id: str = ""
    call_id: str = ""
    """The model's function call, as the transcript and the events name it."""
    idempotency_key: str = ""
    """In a write, commit, reconciler or compensation: the same on every attempt. Pass it downstream."""
