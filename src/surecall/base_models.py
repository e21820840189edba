"""The base classes of what is stored or sent."""

from typing import Any

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, ValidationError, model_serializer

Json = Any
JsonObject = dict[str, Any]


class Record(BaseModel):
    """Written by Surecall. Unknown fields are ignored, so that two releases can share a task queue."""

    model_config = ConfigDict(frozen=True)

    @model_serializer(mode="wrap")
    def _without_nulls(self, serialize: SerializerFunctionWrapHandler) -> JsonObject:
        # People read these in the Temporal UI.
        return {name: value for name, value in serialize(self).items() if value is not None}


class Input(Record):
    """Written by a caller. A misspelt field is an error, and errors never quote the input."""

    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)


def describe(error: ValidationError) -> str:
    problems = (
        (".".join(map(str, problem["loc"]))[:80], problem["msg"].removeprefix("Value error, "))
        for problem in error.errors()[:5]
    )
    return "; ".join(f"{place}: {what}" if place else what for place, what in problems)
