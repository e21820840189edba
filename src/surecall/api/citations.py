"""A web page that Gemini's own tools drew on."""

from collections.abc import Iterable
from typing import Self

from pydantic import BaseModel, HttpUrl, ValidationError

from surecall.redaction.scrub import scrub_text

MAX_CITATIONS = 20
_TITLE_CHARACTERS = 200


class Citation(BaseModel, frozen=True):
    """A page that Gemini found or read. A stranger wrote its `title`, so show `host` beside it."""

    url: str
    """Always http or https, in ASCII, and without a user name or a password."""
    host: str
    """Where `url` leads. For a search result that is Google, which redirects to the page."""
    title: str = ""

    def __str__(self) -> str:
        """For a terminal or a text message. The address comes first, so that no title can pass for it."""
        return f"{self.url} ({self.title})" if self.title else self.url

    @classmethod
    def of(cls, url: object, title: object = None) -> Self | None:
        """None for an address that is unfit to link to."""
        try:
            parsed = HttpUrl(url if isinstance(url, str) else "")
        except (ValidationError, UnicodeError):
            return None
        if parsed.username or parsed.password or not parsed.host:
            return None
        shown = "".join(it if it.isprintable() else " " for it in title) if isinstance(title, str) else ""
        shown = scrub_text(" ".join(shown.split()))[:_TITLE_CHARACTERS]
        return cls(url=str(parsed), host=parsed.host, title=shown)


def merged(citations: Iterable[Citation]) -> list[Citation]:
    """Each address once, and no more than a turn may have."""
    first: dict[str, Citation] = {}
    for citation in citations:
        first.setdefault(citation.url, citation)
    return list(first.values())[:MAX_CITATIONS]
