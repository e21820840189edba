"""The commands of docs/how-to/plain-temporal.md, as they are written, on the stock `temporal` CLI."""

import json
import os
import re
import subprocess

from surecall.api.approvals import ApprovalDecision
from surecall.devserver.binaries import temporal_binary
from tests.helpers.commands import Dev, payments


def fits(shown, actual):
    """The page leaves out fields, and ends a value that varies with an ellipsis."""
    match shown:
        case dict() if shown:
            return all(name in actual and fits(value, actual[name]) for name, value in shown.items())
        case list():
            return len(shown) == len(actual) and all(map(fits, shown, actual))
        case str() if shown.endswith("…"):
            return actual.startswith(shown[:-1])
    return shown == actual


def test_the_documented_commands_pay_one_refund(tmp_path, pytestconfig):
    page = (pytestconfig.rootpath / "docs/how-to/plain-temporal.md").read_text(encoding="utf-8")
    page, _, on_approvals = page.partition("## Decide on a write that awaits approval")
    (signal,) = re.findall(r"^```json\n(.*?)^```", on_approvals, re.M | re.S)
    assert ApprovalDecision.model_validate_json(signal).edit == {"amount": 600}
    variables, output = {}, ""
    with Dev("--no-chat", cwd=tmp_path) as dev:
        dev.expect("Serving")
        path = f"{temporal_binary().parent}{os.pathsep}{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "TEMPORAL_ADDRESS": f"127.0.0.1:{dev.port}"}
        for language, block in re.findall(r"^```(\w+)\n(.*?)^```", page, re.M | re.S):
            if language == "json":
                assert fits(json.loads(block), json.loads(output)), output
                continue
            script = "\n".join([*variables.values(), block])
            output = subprocess.check_output(["sh", "-euc", script], env=environment, text=True)
            variables |= {found[1]: found[0] for found in re.finditer(r"^([A-Z]+)=.*", block, re.M)}
            if "--type state" in block:
                assert payments(dev.state) == []
                variables["CARD"] = f"CARD={json.loads(output)['queryResult'][0]['confirmations'][0]['id']}"
        dev.kill()
    assert [str(payment.amount) for payment in payments(dev.state)] == ["10.00"]
