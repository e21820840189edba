"""Whether a stranger's text could have the model send private data out."""

import re
from collections.abc import Iterator

from surecall.lint.fields import fields_of
from surecall.lint.findings import Flaw, listed
from surecall.tools import Agent, Tool

_DESTINATION = re.compile(r"\b(?:urls?|uris?|hrefs?|links?|hosts?|hostname|domain|endpoint|webhook)$")


def open_way_out(agent: Agent, tool: Tool) -> Iterator[Flaw]:
    """What an agent has read can leave through its delegates' tools too, by way of the request."""
    if not isinstance(first := agent.origin_of(tool.name), Agent):
        yield from _way_out(agent, agent, tool)
        return
    below = [first]
    for delegate in below:
        below += [it for it in delegate.reached if it.name in delegate.delegates.values() and it not in below]
        for own in delegate.tools.values():
            for cause, remedy in _way_out(agent, delegate, own):
                yield Flaw(f"In `{own.name}` of the delegate {delegate.name}: {cause}", remedy)


def _way_out(agent: Agent, owner: Agent, tool: Tool) -> Iterator[Flaw]:
    private = [it.name for it in agent.tools.values() if _is_private(it) and it is not tool]
    inlets = [f"`{it.name}`" for it in agent.tools.values() if it.may_be_untrusted]
    inlets += [] if agent.trust_files else ["attached files"]
    if not (private and inlets):
        return
    danger = f"Text from {inlets[0]} could have the model put what `{private[0]}` returns into"
    is_remote = isinstance(owner.origin_of(tool.name), tuple)
    places = [it.path for it in fields_of(tool) if _DESTINATION.search(it.words)]
    exempt = [it.name for it in tool.traced_parameters.values() if it.is_free_text]
    if tool.effect == "read" and tool.sends is None and (places or (is_remote and tool.traced_parameters)):
        yield Flaw(
            f"{danger} {listed(places) or 'its arguments, which go to an MCP server'}, with no card.",
            "Pass sends=True if its arguments leave your systems, and sends=False if they do not.",
        )
    elif exempt and not tool.declared_terms.always_asks:
        leaving = exempt if tool.sends or is_remote else [it for it in exempt if it in places]
        if leaving and tool.sends is not False:
            yield Flaw(
                f"{danger} {listed(leaving)}, which free_text lets out with no card.",
                "Take it out of free_text, or move the private reads to another agent.",
            )


def _is_private(tool: Tool) -> bool:
    """A mailbox is untrusted and private at once, so only a read that asks outside is taken for public."""
    return tool.effect == "read" and not (tool.sends or tool.transfers_to)
