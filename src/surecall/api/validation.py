"""Checking what a caller or a developer gave."""

from datetime import timedelta
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError

from surecall.api.errors import DefinitionError, InvalidMessage, LedgerError
from surecall.api.messages import Name
from surecall.base_models import describe
from surecall.redaction.scrub import scrub_text

M = TypeVar("M", bound=BaseModel)

MAX_DURATION = timedelta(days=3650)
MAX_REASON_CHARACTERS = 2_000
NAME = TypeAdapter[str](Name)


def checked(model: type[M], what: str = "", /, **values: Any) -> M:
    """Raises `InvalidMessage`, which calls it `what`, or else by the model's name."""
    try:
        return model(**values)
    except ValidationError as error:
        raise InvalidMessage(f"Invalid {what or model.__name__.lower()}: {describe(error)}.") from None


def check_names(required: dict[str, str], **optional: str | None) -> None:
    """An empty filter, as from an unset shell variable, must not widen a selection."""
    given = {what: name for what, name in optional.items() if name is not None}
    for what, name in (required | given).items():
        try:
            NAME.validate_python(name)
        except ValidationError as error:
            raise InvalidMessage(f"Invalid {what}: {describe(error)}.") from None


def checked_reason(reason: str) -> str:
    """As the audit keeps it."""
    if not reason.strip() or len(reason) > MAX_REASON_CHARACTERS:
        raise LedgerError(f"Give a reason of 1 to {MAX_REASON_CHARACTERS:,} characters, for the audit.")
    return scrub_text(reason).encode(errors="replace").decode()


def require_count(name: str, value: object) -> None:
    if type(value) is not int or value < 1:
        raise DefinitionError(f"{name} is {value!r}; give a whole number of 1 or more")


def require_duration(name: str, value: object) -> None:
    if not isinstance(value, timedelta) or not timedelta(0) < value <= MAX_DURATION:
        raise DefinitionError(
            f"{name} is {value!r}; give a positive timedelta under ten years, like timedelta(seconds=10)"
        )
