"""Building a model from what a caller gave."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from surecall.api.errors import InvalidMessage
from surecall.base_models import describe

M = TypeVar("M", bound=BaseModel)


def checked(model: type[M], what: str = "", /, **values: Any) -> M:
    """Raises `InvalidMessage`, which calls it `what`, or else by the model's name."""
    try:
        return model(**values)
    except ValidationError as error:
        raise InvalidMessage(f"Invalid {what or model.__name__.lower()}: {describe(error)}.") from None
