"""The tool with which the model turns the pages of a long result."""

from typing import Any

from surecall.tools import definitions
from surecall.tools.binding import anyone
from surecall.tools.hints import without_prose
from surecall.tools.tool import Tool

READ_MORE = "read_more"


def _read_more(cursor: str) -> Any:
    """Fetch the next page of a result that was too long to send at once.

    Args:
        cursor: The cursor from that result, exactly as given.
    """
    raise TypeError("read_more is answered from the stored result, not by calling it")


READ_MORE_TOOL = Tool(READ_MORE, None, "read", definitions.of_function(_read_more), {"authorize": anyone})
# The docstring is part of the stored version. A paged result says how to go on, so the model gets less.
READ_MORE_TOOL.declaration = {
    "name": READ_MORE,
    "description": "Get the next page of a long result.",
    "parametersJsonSchema": without_prose(READ_MORE_TOOL.parameters),
}
