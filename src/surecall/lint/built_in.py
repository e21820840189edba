"""Whether Gemini's own tools could send out what the agent knows."""

from collections.abc import Iterator

from surecall.lint.findings import Flaw, listed
from surecall.rules.gemini_options import URL_CONTEXT
from surecall.tools.agent import Agent

_REMEDY = (
    "Fetch pages with a read of your own that has sends=True and untrusted=True, so that each address is "
    "traced. Or give URL context to an agent that has no tools."
)


def open_url_context(agent: Agent) -> Iterator[Flaw]:
    if URL_CONTEXT not in agent.options.built_in:
        return
    if agent.options.keeps_url_context:
        cause = "With keep_url_context, any untrusted content can have the conversation sent to an address."
        yield Flaw(cause, _REMEDY)
    elif tools := [it.name for it in agent.tools.values()]:
        cause = (
            "Within one response, a page that URL context opens can have Gemini open another address, "
            f"and put into it what these tools returned: {listed(tools[:5])}."
        )
        yield Flaw(cause, _REMEDY)
