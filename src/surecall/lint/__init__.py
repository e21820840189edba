"""The pre-launch check: what is legal to declare, but unwise to ship."""

from collections.abc import Iterator

from surecall.api.errors import DefinitionError
from surecall.lint import acceptance, built_in, descriptions, leaks, limits, purpose
from surecall.lint.findings import Finding, Flaw, Rule, Waiver
from surecall.tools.agent import Agent

__all__ = ["Finding", "Rule", "Waiver", "review"]

_TOOL_RULES = {
    Rule.CATCH_ALL: purpose.catch_all,
    Rule.VAGUE_DESCRIPTION: descriptions.vague,
    Rule.HIDDEN_WRITE: purpose.hidden_write,
    Rule.IDENTITY_PARAMETER: purpose.identity_parameter,
    Rule.UNTYPED_RESULT: limits.untyped_result,
    Rule.UNCONFIRMED_MONEY: purpose.unconfirmed_money,
    Rule.MISSING_LIMIT: limits.unbounded_arguments,
    Rule.REJECTED_SCHEMA: acceptance.rejected_schema,
}


def review(agent: Agent) -> list[Finding]:
    """By every rule but the one on recorded versions, which needs a file."""
    found = [Finding(rule, agent.name, None, *flaw) for rule, flaw in _flaws_of_agent(agent)]
    lookalikes = descriptions.lookalikes(agent.tools.values())
    for name, tool in agent.tools.items():
        flaws = [(rule, flaw) for rule, judge in _TOOL_RULES.items() for flaw in judge(tool)]
        flaws += [(Rule.SIMILAR_DESCRIPTIONS, lookalikes[name])] if name in lookalikes else []
        flaws += [(Rule.OPEN_WAY_OUT, flaw) for flaw in leaks.open_way_out(agent, tool)]
        found += [Finding(rule, agent.name, name, *flaw) for rule, flaw in flaws]
    return found


def _flaws_of_agent(agent: Agent) -> Iterator[tuple[Rule, Flaw]]:
    try:
        agent.verify()
    except DefinitionError as error:
        cause, _, remedy = str(error).rpartition("; ")
        yield Rule.INVALID_AGENT, Flaw(f"No worker would start: {cause}.", f"To correct it, {remedy}.")
    yield from ((Rule.MISSING_LIMIT, flaw) for flaw in limits.budget_switched_off(agent))
    yield from ((Rule.OPEN_URL_CONTEXT, flaw) for flaw in built_in.open_url_context(agent))
    for name in (server.name for server in agent.mcp_servers if not server.pin):
        cause = f"A worker that starts accepts whatever the MCP server {name} then declares."
        remedy = f'Pass pin="{name}.mcp.json", run `surecall check APP --record`, and commit the file.'
        yield Rule.UNPINNED_SERVER, Flaw(cause, remedy)
