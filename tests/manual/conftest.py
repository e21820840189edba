import os
import sys
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

from surecall.api.messages import Address
from surecall.devserver.binaries import temporal_binary
from tests.manual.running import Manual, promised_by
from worker import demo
from worker.app import app

CONVERSATIONS = ("ticket-42", "ticket-43", "ticket-44", "late-ORD_125")


@pytest.fixture
def manual(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in (temporal_binary().parent, Path(sys.executable).parent):
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    yield (manual := Manual(tmp_path))
    assert set(promised_by(request.function)) - manual.ran == set(), "the test did not run these blocks"


@pytest.fixture
def deployed(surecall, temporal_server, monkeypatch):
    """The `surecall` fixture, with the environment pointing at it as a reader's would."""
    environment = temporal_server.environment | {
        "SURECALL_TASK_QUEUE": surecall.settings.task_queue,
        "SURECALL_DATABASE_URL": surecall.settings.database_url,
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    surecall.named |= {
        Address(agent="support", tenant="acme", conversation_id=it).workflow_id for it in CONVERSATIONS
    }
    return surecall


@pytest.fixture
async def shop(deployed, tmp_path):
    """A worker of the shop, whose keyword rules answer in Gemini's place."""
    deployed.gemini.responder = demo.respond
    with demo.services(tmp_path):
        async with deployed.worker(app):
            yield deployed


@pytest.fixture
def orders(monkeypatch):
    """The module that the README calls yours."""
    paid = []

    async def owner(tenant, order_id):
        return "u1"

    async def refundable(order_id):
        return Decimal(40)

    async def pay_back(order_id, amount, key):
        paid.append(SimpleNamespace(order_id=order_id, amount=amount, key=key))
        return "pay_1"

    module = SimpleNamespace(owner=owner, refundable=refundable, pay_back=pay_back, paid=paid)
    monkeypatch.setitem(sys.modules, "orders", module)
    return module


@pytest.fixture
async def agent(manual, orders):
    """The README's."""
    return (await manual.python("README.md", "# app.py"))["agent"]
