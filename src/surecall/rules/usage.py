"""The tokens of a model call."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Usage:
    """Cached tokens are part of the input, and thinking is part of the output."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0

    @property
    def total(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
        )
