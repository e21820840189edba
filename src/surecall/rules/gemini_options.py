"""An agent's `config` as wire JSON, and which of Gemini's own tools a request may offer."""

from dataclasses import dataclass, field, replace
from typing import Self

from surecall.api.mode import Mode
from surecall.base_models import JsonObject

URL_CONTEXT = "urlContext"
_NO_PAGES = (
    "You cannot open web addresses any more in this conversation. "
    "If the user needs one opened, say so, and do not guess at its content."
)


@dataclass(frozen=True)
class GeminiOptions:
    generation: JsonObject = field(default_factory=dict)
    """Joins `generationConfig`."""
    terms: JsonObject = field(default_factory=dict)
    """Joins the request itself: safety, tier and labels."""
    built_in: JsonObject = field(default_factory=dict)
    """Gemini's own tools, by name."""
    keeps_url_context: bool = False

    @property
    def for_own_requests(self) -> "GeminiOptions":
        """A summary and a verdict are about the same content, and go on the same bill."""
        return GeminiOptions(terms=self.terms)

    def for_round(self, mode: Mode, instructions: str, *, is_exposed: bool) -> tuple[Self, str]:
        """The options and the instructions for one request.

        Gemini runs its own tools before any guard can look. Whoever wrote untrusted content could have the
        conversation put into an address on their server. A search goes to Google, which has it already.
        """
        built_in = self.built_in
        if is_exposed and URL_CONTEXT in built_in and not self.keeps_url_context:
            built_in = {name: it for name, it in built_in.items() if name != URL_CONTEXT}
            instructions = f"{instructions}\n\n{_NO_PAGES}"
        if built_in and (mode.name in ("NONE", "ANY") or mode.allow):
            built_in = {}
        return self if built_in is self.built_in else replace(self, built_in=built_in), instructions
