"""What counts in a `RunAgentInput`: the thread, the user's last message and the answers to interrupts."""

from itertools import takewhile
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    WithJsonSchema,
    model_validator,
)
from pydantic.alias_generators import to_camel

from surecall.api.messages import Name
from surecall.base_models import Json, JsonObject
from surecall.workflows.payloads import MAX_CALLS_IN_RESPONSE

# Without `editedArgs`, which tells a client to offer no edits: a card approves one stored plan.
RESPONSE_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}},
    "required": ["approved"],
    "additionalProperties": False,
}
_MESSAGE_SCHEMA: JsonObject = {
    "type": "object",
    "properties": {"id": {"type": "string"}, "role": {"type": "string"}, "content": {}},
    "required": ["id", "role"],
}


def _string(id: object) -> object:
    if not isinstance(id, str):
        raise ValueError("must be a string")
    return id


_Id = Annotated[Name, BeforeValidator(_string)]


class _Wire(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


class Answer(_Wire):
    """To one interrupt. `resolved` needs the payload `{"approved": true}` or `{"approved": false}`."""

    interrupt_id: _Id
    status: Literal["resolved", "cancelled"]
    payload: Json = None

    @model_validator(mode="after")
    def _is_explicit(self) -> Self:
        payload = self.payload
        is_plain = (
            isinstance(payload, dict) and len(payload) == 1 and isinstance(payload.get("approved"), bool)
        )
        if self.status == "resolved" and not is_plain:
            raise ValueError('the payload must be {"approved": true} or {"approved": false}, and no more')
        return self

    @property
    def approves(self) -> bool:
        return self.status == "resolved" and self.payload["approved"] is True


class RunInput(_Wire):
    """AG-UI's `RunAgentInput`. Its `tools`, `context`, `state` and `forwardedProps` are ignored."""

    thread_id: _Id = Field(description="The conversation's ID.")
    run_id: Annotated[str, StringConstraints(max_length=200)]
    # Left as they came: a snapshot gives them back, and an odd old one must not stop the thread.
    messages: list[Annotated[JsonObject, WithJsonSchema(_MESSAGE_SCHEMA)]]
    resume: list[Answer] | None = Field(None, max_length=MAX_CALLS_IN_RESPONSE)

    @model_validator(mode="after")
    def _is_unambiguous(self) -> Self:
        if not all(isinstance(it.get("id"), str) and isinstance(it.get("role"), str) for it in self.messages):
            raise ValueError("each message needs a string `id` and `role`")
        if len({(it.interrupt_id, it.approves) for it in self.resume or ()}) > len(self.answers):
            raise ValueError("`resume` both approves and declines one interrupt; answer each once")
        return self

    @property
    def answers(self) -> list[Answer]:
        return list({it.interrupt_id: it for it in self.resume or ()}.values())

    @property
    def last_said(self) -> str | None:
        """The ID of the user's last message, answered or not."""
        return next((it["id"] for it in reversed(self.messages) if it["role"] == "user"), None)

    @property
    def typed(self) -> list[JsonObject]:
        """The user's messages that nothing has answered, newest first."""
        spoken = (it for it in reversed(self.messages) if it["role"] == "user" or _is_an_answer(it))
        return list(takewhile(lambda it: it["role"] == "user", spoken))


def _is_an_answer(message: JsonObject) -> bool:
    """An empty assistant message is a placeholder for the answer to come."""
    return message["role"] in ("assistant", "tool") and bool(
        message.get("content") or message.get("toolCalls")
    )
