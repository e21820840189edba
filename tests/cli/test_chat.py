"""`send`, `confirm`, `decline` and `cancel`, against a worker in this process."""

import asyncio
import json
import os
import re
import subprocess

import pytest
from pydantic import SecretStr

from surecall.devserver.processes import free_port
from surecall.keyring import Keyring
from surecall.testing import call, faults
from tests.helpers.bank import Bank
from tests.helpers.commands import SURECALL, WHO, run_command

REFUND = call("prepare_refund", order_id="A", amount="5")


@pytest.fixture
def run(surecall, temporal_server):
    async def run(*arguments, env=None, **options):
        settings = temporal_server.environment | {"SURECALL_TASK_QUEUE": surecall.settings.task_queue}
        return await asyncio.to_thread(run_command, *arguments, env=settings | (env or {}), **options)

    return run


def error_of(result):
    assert result.returncode == 1
    error = json.loads(result.stdout)["error"]
    assert result.stderr == f"Error: {error['message']}\n"
    return error


async def test_a_script_confirms_declines_and_cancels(surecall, run):
    bank, at = Bank(), ("support", "scripted")
    surecall.gemini.script(REFUND, "Paid.\x1b[2J", REFUND, "Not paid.", REFUND)
    async with surecall.worker(bank.agent()):
        options = ("--message-id", "m1", "--role", "vip", "--mode", "any", "--allow", "prepare_refund")
        sent = await run("send", *at, "-", *WHO, *options, input="\ufeffRefund A\r\nplease\r\n")
        [card] = re.findall(r"^Confirmation (\w+): Refund 5 for A\?$", sent.stdout, re.M)
        request = surecall.gemini.requests[0]
        assert (request.user_text, request.mode) == ("Refund A\nplease", "ANY")
        assert request.allowed == ["prepare_refund"]

        confirmed = await run("confirm", *at, card, *WHO)
        assert confirmed.stdout == 'Paid.\ufffd[2J\nWrite succeeded: prepare_refund {"payment": 1}\n'
        assert error_of(await run("confirm", *at, card, *WHO, "--json"))["reason"] == "used"

        [second] = (await surecall.chat(*at).send("Again")).confirmations
        declined = await run("decline", *at, second.id, *WHO, "--json")
        assert json.loads(declined.stdout)["text"] == "Not paid.\nNot done: Refund 5 for A."

        await surecall.chat(*at).send("Once more")
        other = await run("cancel", *at, *WHO, "--message-id", "another")
        assert other.stdout == "No turn is running.\n"
        cancelled = await run("cancel", *at, *WHO, "--json")
        assert (cancelled.returncode, json.loads(cancelled.stdout)["reason"]) == (0, "cancelled")
    assert len(bank.paid) == 1


async def test_bad_input_gets_a_specific_error(surecall, run):
    at, stranger = ("support", "bad-input"), ("--tenant", "acme", "--user", "u2")
    surecall.gemini.script("Hello.", faults.bad_key())
    async with surecall.worker(Bank().agent()):
        await surecall.chat(*at).send("Hello", message_id="m1")
        for arguments, code, words in [
            (("send", *at, " ", *WHO), "invalid_message", "is empty"),
            (("send", *at, "-", *WHO), "invalid_message", "too long"),
            (("send", *at, "Hi", "--tenant", "", "--user", "u1"), "invalid_message", "tenant"),
            (("send", *at, "Hi", *WHO, "--message-id", "m1"), "message_conflict", "already used"),
            (("send", "sales", "c1", "Hi", *WHO), "unknown_agent", "It serves: support"),
            (("send", *at, "Hi", *stranger), "wrong_user", "another user"),
            (("confirm", *at, "cf_0", *WHO), "confirmation_refused", "no such confirmation"),
            (("confirm", "support", "none", "cf_0", *WHO), "confirmation_refused", "no such conversation"),
        ]:
            error = error_of(await run(*arguments, "--json", input="x" * 100_000))
            assert (error["code"], words in error["message"]) == (code, True), error

        stopped = await run("send", *at, "Hi", *WHO)
    assert stopped.returncode == 3
    assert "bad_api_key" in stopped.stderr
    assert "GEMINI_API_KEY" in stopped.stderr


async def test_with_no_worker_the_message_is_kept_and_the_error_says_how_to_repeat_it(surecall, run):
    send = ("send", "support", "no-worker", "Hello", *WHO, "--json")
    error = error_of(await run(*send))
    assert error["code"] == "no_worker"
    surecall.gemini.script("Here now.")
    async with surecall.worker(Bank().agent()):
        repeated = await run(*send, *error["message"].split()[-2:])
    assert json.loads(repeated.stdout)["text"] == "Here now."
    assert surecall.gemini.request_count == 1


async def test_a_script_without_the_workers_keys_is_told_to_set_them(surecall, run):
    surecall.gemini.script("Hello.")
    async with surecall.worker(Bank().agent(), encryption_keys=SecretStr(Keyring.generate())):
        result = await run("send", "support", "keyless", "Hello", *WHO, "--json")
    assert "Traceback" not in result.stderr
    assert "SURECALL_ENCRYPTION_KEYS" in error_of(result)["message"]


def test_an_unreachable_temporal_is_named_and_no_heavy_library_was_loaded():
    address = f"127.0.0.1:{free_port()}"
    env = os.environ | {"TEMPORAL_ADDRESS": address, "PYTHONPROFILEIMPORTTIME": "1"}
    command = [SURECALL, "send", "support", "c1", "Hi", *WHO]
    result = subprocess.run(command, env=env, capture_output=True, text=True)
    assert result.returncode == 1
    assert f"Error: Cannot connect to Temporal at {address}" in result.stderr
    imported = set(re.findall(r"^import time:.*\| +(\S+)$", result.stderr, re.M))
    assert "temporalio.client" in imported
    assert not imported & {"google.genai", "sqlalchemy", "fastapi"}
