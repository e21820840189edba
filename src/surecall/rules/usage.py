"""The tokens of a model call, and what else it is billed for."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

_Rare = Annotated[int, Field(exclude_if=lambda count: not count)]


@dataclass(frozen=True, slots=True)
class Usage:
    """Cached and audio tokens are part of the input, and thinking is part of the output."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    audio_tokens: _Rare = 0
    searches: _Rare = 0

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            self.audio_tokens + other.audio_tokens,
            self.searches + other.searches,
        )
