"""`surecall dev` as a developer runs it. Gemini's server is a stand-in, and all else is real."""

import json
import os
import pty
import re
import select
import shutil
import signal
import socket
import sqlite3
import stat
import time
from contextlib import closing
from pathlib import Path

import httpx2
import pytest

from surecall.devserver.processes import is_free
from surecall.testing import GeminiStandIn, call
from tests.helpers.commands import WHO, Dev, Running, payments, run_command
from tests.helpers.http_api import SECRET, bearer, new_key, problem
from tests.helpers.sample_files import png
from tests.helpers.waiting import wait_for
from worker import demo

CARD = "approve? [y/n] "
FRONT_END = "http://localhost:5173"


@pytest.fixture
def project(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "own_app.py", tmp_path)
    return tmp_path


def open_card(dev, line):
    """On a busy machine, so short-lived a card can expire before it is shown."""
    dev.type(line)
    while dev.expect(CARD, "✗ prepare_unlock EXPIRED") != CARD:
        dev.type(line)


def test_a_piped_chat_takes_a_refund_from_question_to_receipt(tmp_path):
    (tmp_path / "my parcel.png").write_bytes(png())
    (tmp_path / "workflows").mkdir()
    (tmp_path / "workflows/__init__.py").write_text("raise SystemExit('the developer\\'s own')")
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        (tmp_path / "temporal.toml").write_text(f'[profile.default]\naddress = "{address}"\napi_key = "k"')
        elsewhere = {
            "TEMPORAL_ADDRESS": address,
            "TEMPORAL_NAMESPACE": "production",
            "TEMPORAL_CONFIG_FILE": str(tmp_path / "temporal.toml"),
            "SURECALL_DATABASE_URL": f"postgresql://{address}/production",
        }
        with Dev(cwd=tmp_path, env=elsewhere) as dev:
            dev.finish(
                *("\ufeffRefund 10 for ORD_123\r", "/help", "", " YES "),
                *("Refund 1 for ORD_123", "yes, but where is ORD_125?"),
                *("Refund 2 for ORD_123 and cancel ORD_124", "n", "y"),
                *("/attach gone.pdf", "/attach 'my parcel.png'", "Look at this", "And this"),
                *("x" * 32_001, "/attach my parcel.png", "/new", "Refund 3 for ORD_123"),
            )
        assert select.select([other], [], [], 0)[0] == []

    refund, cancellation = payments(dev.state)
    assert (str(refund.amount), cancellation.order_id) == ("10.00", "ORD_124")
    for text in [
        "NOT Gemini",
        "Ignored       SURECALL_DATABASE_URL, TEMPORAL_ADDRESS",
        f"http://127.0.0.1:{dev.ui_port}/namespaces/default/workflows/surecall%2Fsupport%2Facme%2F",
        '→ prepare_refund {"order_id": "ORD_123", "amount": "10"}',
        "┃ Refund $10.00 for ORD_123",
        'amount: "10.00"',
        "Expires at",
        "/quit",
        f'receipt {{"payment_id": "{refund.id}"',
        f"support> I have refunded $10.00 for ORD_123. Your receipt is {refund.id}.",
        "✗ prepare_refund SUPERSEDED",
        "ORD_125 (Espresso grinder) is shipped",
        "1 more to decide",
        "✗ prepare_refund DECLINED",
        "┃ Cancel ORD_124",
        'The file "gone.pdf" cannot be read',
        "Your next message will have: my parcel.png",
        "the message is too long",
        "Conversation  chat-",
        "The card stays open",
    ]:
        dev.expect(text)
    with closing(sqlite3.connect(dev.state / "surecall.db")) as database:
        messages = database.execute("SELECT detail FROM surecall_journal WHERE event = 'message'").fetchall()
    assert ["Look at this" in it for (it,) in messages if "my parcel.png" in it] == [True]
    assert is_free(dev.port)
    modes = {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in [dev.state, *dev.state.iterdir()]}
    assert modes == {0}


def test_one_person_tries_each_tier_the_limit_and_a_payout_that_comes_back(tmp_path):
    with Dev(cwd=tmp_path) as dev:
        for line, *answers in [
            ("/approve", "No request is waiting"),
            ("Refund 4 for ORD_123", "I have refunded $4.00"),
            ("Refund 120 for ORD_126", "a member of staff must approve", CARD),
            ("y", "Waiting for approval", "║ #1 Refund $120.00", "As m1: /approve, /edit amount=VALUE"),
            ("/deny", "Your answer did not count"),
            (
                "/deny It arrived",
                "Not done: Refund $120.00 for ORD_126 (Hiking backpack). Reason: It arrived",
            ),
            ("Refund 119 for ORD_126", CARD),
            ("y", "║ #2"),
            ("/withdraw #1", "No request #1 is waiting"),
            ("/withdraw", "Not done: Refund $119.00"),
            ("Refund 118 for ORD_126", CARD),
            ("y", "║ #3"),
            ("/edit 110", "You may change: amount"),
            ("/edit amount=500", "At most 120.00"),
            ("/edit amount=110.10", "edited by m1", "║ #3 Refund $110.10", "As u1: /approve, /withdraw"),
            ("/approve", "Done: Refund $110.10"),
            ("Refund ORD_125", "LIMIT_EXCEEDED", "85.9"),
            ("Pay 20 for ORD_125 into my savings", CARD),
            ("y", "On its way"),
        ]:
            dev.type(line)
            for answer in answers:
                dev.expect(answer)
        # With nothing typed. On a busy machine the return can overtake the arrival.
        dev.expect("! Came back after it had gone through: Pay $20.00", "! Not done: Pay $20.00")
        with closing(console_of(dev, "Staff console")) as tab:
            assert tab.get("/v1/me").json()["user"] == "m1"
        dev.finish("Refund 9.90 for ORD_126", "y", "/new", "/requests", "/approve #4")
        dev.expect("Done: Refund $9.90")
    assert [(str(it.amount), it.status) for it in payments(dev.state)] == [
        *(("4.00", "paid"), ("110.10", "paid"), ("20.00", "returned"), ("9.90", "paid"))
    ]
    with closing(sqlite3.connect(dev.state / "shop.db")) as shop:
        refunded = shop.execute("SELECT id, refunded_cents FROM shop_orders WHERE refunded_cents").fetchall()
    assert dict(refunded) == {"ORD_123": 4_00, "ORD_126": 120_00}


def test_an_own_app_is_called_by_hand_and_resumes_a_turn_and_an_expired_card(project):
    app = ("own_app:agent", "--tenant", "t9", "--user", "u9")
    with Dev(*app, cwd=project) as dev:
        for line, answer in [
            ("hello", 'divide {"a": …, "b": …}'),
            ("divide {a: 1}", "not JSON"),
            ('whoami; divide {"a": 1, "b": 4}', '"data": "u9 of t9"'),
            ('divide {"a": 1, "b": 0}', "ZeroDivisionError"),
        ]:
            dev.type(line)
            dev.expect(answer)
        open_card(dev, 'unlock {"door": "A\\n\\u001b[2Japprove"}')
        assert "\x1b" not in dev.output
        time.sleep(3)  # The card's own lifetime.
        dev.type("y")
        dev.expect("Your answer did not count. This confirmation has expired")
        dev.type("slow")
        wait_for((project / "started").exists, lambda: dev.output)
        assert dev.interrupt(signal.SIGHUP) == 129

    (project / "released").touch()
    with Dev(*app, cwd=project) as dev:
        dev.expect('✓ slow OK "released"')
        open_card(dev, 'unlock {"door": "B"}')
        dev.interrupt(signal.SIGKILL)

    time.sleep(3)
    with Dev(*app, cwd=project) as dev:
        output = dev.finish()
    assert "✗ prepare_unlock EXPIRED" in output
    assert CARD not in output
    assert not (project / "opened").exists()


def test_without_the_chat_it_serves_scripts_on_the_given_gemini_and_lets_a_write_end(project):
    with (
        GeminiStandIn(lambda request: "From the developer's server.") as gemini,
        Dev("own_app:agent", "--no-chat", cwd=project, env=gemini.environment) as dev,
    ):
        dev.expect("Serving")
        address = {"TEMPORAL_ADDRESS": f"127.0.0.1:{dev.port}"}
        sent = run_command("send", "own", "c1", "Hello", *WHO, "--json", env=address)
        assert json.loads(sent.stdout)["text"] == "From the developer's server."
        gemini.script(call("post"))
        with Running("send", "own", "c1", "Post", *WHO, cwd=project, env=address):
            wait_for((project / "posting").exists, lambda: dev.output)
            assert dev.interrupt(signal.SIGTERM) == 0
    assert "NOT Gemini" not in dev.output
    with closing(sqlite3.connect(dev.state / "surecall.db")) as database:
        assert database.execute("SELECT state FROM surecall_ledger").fetchall() == [("succeeded",)]


def test_on_a_terminal_a_card_is_not_approved_unseen_and_a_bad_key_is_obvious(tmp_path):
    keys, terminal = pty.openpty()

    with (
        GeminiStandIn(demo.respond) as gemini,
        Dev(cwd=tmp_path, env=gemini.environment, stdin=terminal) as dev,
    ):
        os.write(keys, b"Refund 10 for ORD_123\ny\n")
        dev.expect("before this card appeared was not sent")
        dev.expect(CARD)
        gemini.api_key = "rotated"
        os.write(keys, b"n\n")
        dev.expect("The turn stopped (bad_api_key). The credentials were refused. Set GEMINI_API_KEY")
        dev.interrupt(signal.SIGINT)
    assert payments(dev.state) == []
    os.close(keys)
    os.close(terminal)


def test_a_busy_port_is_explained(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        with Dev("--ui-port", port, cwd=tmp_path) as dev:
            dev.expect(f"Error: Port {port} is in use")
            dev.expect("choose another with --ui-port")
            assert dev.process.wait() == 1


def console_of(dev, name="Console"):
    url, token = re.search(rf"{name} +(http://127.0.0.1:\d+)/console/#token=(\S+)", dev.output).groups()
    return httpx2.Client(
        base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=120
    )


def assert_it_serves_its_own_site_alone(dev, tab):
    assert tab.get("/v1/me").json() == {
        "tenant": "acme",
        "user": "u1",
        "operator": True,
        "roles": ["surecall-dev-operator"],
        "agents": ["support"],
        "temporal_ui": f"http://127.0.0.1:{dev.ui_port}/namespaces/default",
    }
    assert problem(tab.get("/v1/me", headers=bearer())) == (401, "invalid_token")
    own = tab.base_url.netloc.decode()
    for foreign in [
        {"Host": f"shop.example:{tab.base_url.port}"},
        {"Host": "localhost.shop.example"},
        {"Origin": "https://shop.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ]:
        for url in ("/v1/me", "/console/"):
            assert problem(tab.get(url, headers=foreign)) == (403, "other_site")
    for welcome in ({"Origin": f"http://{own}"}, {"Origin": FRONT_END}, {"Host": "localhost:9000"}):
        assert tab.get("/console/", headers=welcome).status_code == 200


def test_after_ctrl_c_a_restart_resumes_the_chats_card_and_a_tabs(tmp_path):
    path = "/v1/agents/support/conversations/c1"
    env = {
        "SURECALL_JWT_SECRET": SECRET,
        "SURECALL_JWT_ISSUER": "production",
        "SURECALL_CORS_ORIGINS": FRONT_END,
    }
    with socket.create_server(("127.0.0.1", 0)) as busy:
        taken = ("--http-port", busy.getsockname()[1])
        with Dev(*taken, cwd=tmp_path, env=env) as first:
            first.type("Refund 10 for ORD_123")
            first.expect(CARD)
            assert f"port {taken[1]} is taken" in first.output
            second = run_command("dev", cwd=tmp_path)
            assert second.returncode == 1
            assert f"Another `surecall dev` (process {first.pid})" in second.stderr

            assert_it_serves_its_own_site_alone(first, tab := console_of(first))
            turn = tab.post(f"{path}/messages", json={"text": "Refund 7 for ORD_123"}, headers=new_key())
            [card] = turn.json()["confirmations"]
            with tab.stream("GET", f"{path}/events") as events:
                assert first.interrupt(signal.SIGINT) == 130
                assert '"code":"stopping"' in events.read().decode()
        assert payments(first.state) == []

        with Dev(*taken, cwd=tmp_path) as again, closing(tab):
            again.expect(CARD)
            turn = tab.post(f"{path}/confirmations/{card['id']}", json={"approve": True}).json()
            output = again.finish("y", "/quit", "Refund 11 for ORD_123")

    from_tab, from_chat = payments(again.state)
    assert turn["writes"][0]["receipt"]["payment_id"] == from_tab.id
    assert "┃ Refund $10.00 for ORD_123" in output
    assert f"Your receipt is {from_chat.id}" in output
    assert "11" not in output.partition("/quit")[2]
