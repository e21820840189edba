"""The rules against other people's tools. The expected findings are model-labelled."""

import json
from collections import defaultdict

from surecall.lint import review
from tests.lint.test_rules import declare, new_agent


def tools_by_rule(tools):
    agent, found = new_agent(), defaultdict(set)
    for tool, is_write, schema in tools:
        declare(tool["name"], "write" if is_write else "read", tool["description"], agent=agent, **schema)
    for finding in review(agent):
        found[finding.rule].add(finding.tool)
    return found


def without_prose(schema):
    return {key: held for key, held in schema.items() if key != "description"}


def test_retail_tools_declared_as_plain_writes(corpus):
    tools = json.loads((corpus / "retail/tools.json").read_bytes())
    found = tools_by_rule(
        (tool, tool["kind"] == "WRITE", without_prose(tool["parameters"])) for tool in tools
    )
    writes = {tool["name"] for tool in tools if tool["kind"] == "WRITE"}
    assert found.pop("unconfirmed-money") == {name for name in writes if not name.endswith("address")}
    assert found.pop("identity-parameter") == {"get_user_details", "modify_user_address"}
    assert found.pop("missing-limit") - writes == {"transfer_to_human_agents"}
    assert found == {}


def test_mcp_tools(corpus):
    tools = [json.loads(path.read_bytes()) for path in sorted(corpus.glob("mcp-schemas/*/*.json"))]
    found = tools_by_rule(
        (tool, not tool["annotations"].get("readOnlyHint"), without_prose(tool["inputSchema"]))
        for tool in tools
    )
    assert found.pop("catch-all") == {"issue_write", "projects_write"}
    unbounded = found.pop("missing-limit")
    assert {"push_files", "nodes_log"} <= unbounded
    assert unbounded.isdisjoint({"get_commit", "get_file_contents", "update_issue_state"})
    assert found == {}
