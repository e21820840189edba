"""An agent's typed output: its schema, and what of an answer fits it."""

from pydantic import BaseModel, PydanticUserError, ValidationError
from pydantic_core import from_json, to_json

from surecall.api.errors import DefinitionError
from surecall.base_models import Json, describe
from surecall.redaction.scrub import scrub_text
from surecall.tools import schemas


class Misfit(Exception):
    """Says what is wrong with an answer, without quoting its values."""


class OutputType:
    def __init__(self, model: object) -> None:
        if not (isinstance(model, type) and issubclass(model, BaseModel)):
            raise DefinitionError(
                f"output is {model!r}; pass a pydantic model's class, or a RootModel for a list"
            )
        self.model = model
        try:
            self.schema = schemas.for_gemini(model.model_json_schema())
        except PydanticUserError as error:
            raise DefinitionError(f"output has no JSON Schema; change its fields. {error.message}") from None

    def read(self, text: str) -> Json:
        """The model's answer as the type's own JSON. Raises `Misfit`."""
        try:
            given = from_json(text, allow_inf_nan=False)
        except ValueError as error:
            raise Misfit(f"it is not JSON ({error})") from None
        # Secrets go before the validation, so that what is returned always fits.
        if (scrubbed := _without_secrets(given)) != given:
            text = to_json(scrubbed).decode()
        try:
            valid = self.model.model_validate_json(text)
        except ValidationError as error:
            raise Misfit(scrub_text(describe(error))) from None
        return from_json(valid.model_dump_json(by_alias=True, round_trip=True))


def _without_secrets(value: Json) -> Json:
    """Only what looks like a secret by itself. The application chose the names of the fields."""
    if isinstance(value, dict):
        return {scrub_text(name): _without_secrets(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_without_secrets(item) for item in value]
    return scrub_text(value) if isinstance(value, str) else value


def prose_in(value: Json) -> str:
    """The texts in an output, a line each, for the answer check."""
    if isinstance(value, dict | list):
        return "\n".join(filter(None, map(prose_in, value.values() if isinstance(value, dict) else value)))
    return value if isinstance(value, str) else ""
