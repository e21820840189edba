"""The tool through which one agent asks another."""

from typing import Annotated, Any

from pydantic import Field

from surecall.api.messages import MAX_MESSAGE_CHARACTERS
from surecall.tools import definitions
from surecall.tools.options import Options
from surecall.tools.tool import Tool

_NOTE = (
    "Another agent answers this call. It sees only your request, and none of this conversation. "
    "It may change things, and asks the user itself where that needs a confirmation."
)


def _ask(request: Annotated[str, Field(min_length=1, max_length=MAX_MESSAGE_CHARACTERS)]) -> Any:
    """Ask another agent.

    Args:
        request: What it is to do or find out, with every identifier and detail that it needs.
    """
    raise TypeError("a delegate is run by its own workflow, not by calling it")


class DelegateTool(Tool):
    """It is scheduled as a read is. The delegate's own calls are what changes anything."""

    def __init__(self, agent: str, name: str, description: str, options: Options) -> None:
        # Without a description of its own, the docstring of `_ask` would stand in.
        super().__init__(name, description or "", "read", definitions.of_function(_ask), options)
        self.agent = agent
        self.declaration["description"] = f"{self.description}\n\n{_NOTE}"
