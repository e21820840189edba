"""What was said in another system, before a conversation came to Surecall."""

from typing import Annotated, Literal, Self

from pydantic import AliasChoices, BeforeValidator, Field, StringConstraints, model_validator

from surecall.api.messages import MAX_MESSAGE_CHARACTERS
from surecall.base_models import Input

MAX_PAST_MESSAGES = 1_000
MAX_PAST_CHARACTERS = 400_000


def _role(role: object) -> object:
    if role not in ("user", "assistant", "model"):
        raise ValueError("must be user or assistant; leave out instructions, calls and results")
    return "assistant" if role == "model" else role


class PastMessage(Input):
    """`text` may be given as `content`, and the role `assistant` as `model`."""

    role: Annotated[Literal["user", "assistant"], BeforeValidator(_role)]
    text: Annotated[str, StringConstraints(pattern=r"\S", max_length=MAX_MESSAGE_CHARACTERS)] = Field(
        validation_alias=AliasChoices("text", "content")
    )


class History(Input):
    """Oldest first."""

    messages: list[PastMessage] = Field(min_length=1, max_length=MAX_PAST_MESSAGES)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if (size := sum(len(it.text) for it in self.messages)) > MAX_PAST_CHARACTERS:
            raise ValueError(
                f"it has {size:,} characters, and the limit is {MAX_PAST_CHARACTERS:,}; give the latest"
            )
        return self
