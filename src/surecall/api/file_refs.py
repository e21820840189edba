"""The small reference that travels in a file's place, and the limits on files."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

# Gemini takes 20 MB in a request. In base64 this is 18.7 MB, and the rest is for text.
MAX_FILE_BYTES = 14_000_000
MAX_TOTAL_BYTES = MAX_FILE_BYTES
"""Of one message, of one result, and of all that one request shows the model."""
MAX_TEXT_BYTES = 500_000
"""Of text files, in the same places. All of a text's bytes become tokens."""
MAX_FILES = 20
"""In one message, or one result."""
MAX_NAME_CHARACTERS = 200


class FileRef(BaseModel, frozen=True, extra="forbid", hide_input_in_errors=True):
    """Stands for a file in history, JSON and the audit trail. `id` is good in one conversation only."""

    id: Annotated[str, StringConstraints(pattern=r"^file_[a-z2-7]{32}$")]
    name: Annotated[str, StringConstraints(max_length=MAX_NAME_CHARACTERS)]
    media_type: Annotated[str, StringConstraints(max_length=100)]
    size: Annotated[int, Field(ge=1, le=MAX_FILE_BYTES)]


def is_text(media_type: str | None) -> bool:
    return media_type is not None and media_type.startswith("text/")


def excess(refs: Sequence[FileRef]) -> str | None:
    """Why these files cannot go together."""
    if len(refs) > MAX_FILES:
        return f"{len(refs):,} files, and the limit is {MAX_FILES}"
    if (size := sum(ref.size for ref in refs)) > MAX_TOTAL_BYTES:
        return f"{size:,} bytes of files, and the limit is {MAX_TOTAL_BYTES:,}"
    if (size := sum(ref.size for ref in refs if is_text(ref.media_type))) > MAX_TEXT_BYTES:
        return f"{size:,} bytes of text files, and the limit is {MAX_TEXT_BYTES:,}"
    return None
