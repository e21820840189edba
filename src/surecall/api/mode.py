"""Gemini's function-calling modes."""

from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from surecall.base_models import Input

ToolName = Annotated[str, StringConstraints(max_length=64)]


class Mode(Input):
    """Whether the model may, must or must not call tools. `allow=None` means every tool."""

    name: Literal["AUTO", "ANY", "NONE", "VALIDATED"] = "AUTO"
    allow: tuple[ToolName, ...] | None = Field(None, min_length=1, max_length=512)

    @model_validator(mode="after")
    def _none_allows_nothing(self) -> Self:
        if self.name == "NONE" and self.allow:
            raise ValueError("mode NONE allows no tools; drop the allowlist or use AUTO")
        return self

    @classmethod
    def auto(cls, *tools: str) -> Self:
        """The model answers or calls."""
        return cls(name="AUTO", allow=tools or None)

    @classmethod
    def any(cls, *tools: str) -> Self:
        """The model must call. Once it has made a valid call, it may answer."""
        return cls(name="ANY", allow=tools or None)

    @classmethod
    def none(cls) -> Self:
        """The model must answer."""
        return cls(name="NONE")

    @classmethod
    def validated(cls, *tools: str) -> Self:
        """As `auto`, with Gemini's constrained decoding."""
        return cls(name="VALIDATED", allow=tools or None)

    def permits(self, tool: str) -> bool:
        return self.name != "NONE" and (self.allow is None or tool in self.allow)
