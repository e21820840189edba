"""What a worker needs of a model. `Gemini` is one, and an eval puts its own in front of that."""

from collections.abc import Callable
from typing import Protocol

from surecall.gemini.exchange import Reply, Request


class Model(Protocol):
    is_vertex: bool

    async def generate(self, request: Request, on_text: Callable[[str], None] | None = None) -> Reply:
        """One attempt, which raises only `ModelFailure`. `on_text` gets the answer's text as it arrives."""
