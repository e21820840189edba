"""The harness's worker program: loads Surecall once, then forks a worker for each line on its input.

Each worker is an ordinary one, with the steps of a write wrapped so that it can be ordered to kill or stop
itself at one of them. It never gets reaped, so its process ID cannot pass to a stranger.
"""

import gc
import json
import logging
import os
import pkgutil
import random
import socket
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

import httpx2
from temporalio.worker._worker import load_default_build_id

from activities.gateway import client as shop_gateway
from surecall import Agent, App, Settings
from surecall.activities.calls import write_attempt
from surecall.gemini import Gemini, pricing
from surecall.rules.ledger import Event
from surecall.store import write_transactions
from surecall.store.database import Database
from surecall.tools import Tool, invocation
from surecall.worker.serving import run
from tests.chaos import governed, payouts
from tests.chaos.receiver import Receiver
from tests.chaos.switches import Switches

# For each kind of work. Few, so that the calls of one model response can take all of a worker's.
THREADS = 16

_TOOL = ContextVar("tool")
_QUEUED_BEHIND = ContextVar("queued_behind", default=None)


class Probe(logging.Handler):
    """A worker's line to the harness: traps come in, and what happened goes out."""

    def __init__(self, port, switches, timeout):
        super().__init__()
        self._line = socket.create_connection(("127.0.0.1", port))
        self.switches = switches
        self._timeout = timeout
        self._traps = {}
        self._hanging_reads = []
        self._jam = None
        self.tell(str(os.getpid()))
        threading.Thread(target=self._listen, daemon=True).start()

    def tell(self, event):
        self._line.sendall(f"{event}\n".encode())

    def emit(self, record):
        for words, event in (("Serving on", "ready"), ("Finishing what", "draining")):
            if str(record.msg).startswith(words):
                self.tell(event)

    def reach(self, step, key=""):
        trap = self._traps.get(step)
        is_wanted = trap and ("tools" not in trap or _TOOL.get() in trap["tools"])
        if is_wanted and self._traps.pop(step, None):
            self.tell(f"sprung {trap['id']}: {key}")
            os.kill(os.getpid(), trap["signal"])

    def committing(self, tool):
        """Called once the write is claimed, and before its call waits for a thread."""
        _TOOL.set(tool)
        if tool in payouts.SHOP_TOOLS and (jam := self._jam):
            self._jam = None
            for _ in range(THREADS):  # As that many sync writes that hang.
                invocation._THREADS["write"].submit(self.switches.wait_until_off, jam)
            _QUEUED_BEHIND.set(jam)
            self.tell(f"queued behind {jam}")

    @contextmanager
    def paying(self, key, order):
        started, hanging = time.monotonic(), list(self._hanging_reads)
        if jam := _QUEUED_BEHIND.get():
            self.tell(f"started behind {jam}")
        if len(hanging) == THREADS and _TOOL.get() in payouts.SHOP_TOOLS:
            self.tell(f"paying despite {hanging[0]}")
        self.tell(f"paying {key}")
        self.reach("before_call", key)
        try:
            yield
        except httpx2.TransportError:
            self.tell(f"no reply {order}")
            raise
        self.reach("after_payment")
        if time.monotonic() - started > self._timeout:
            self.tell(f"outlived {order}")

    def is_revoked(self, order):
        if is_revoked := self.switches.is_on(order):
            self.tell(f"denied {order}")
        return is_revoked

    def hang_in_read(self, switch):
        self._hanging_reads.append(switch)
        if len(self._hanging_reads) == THREADS:
            self.tell(f"starved by {switch}")
        self.switches.wait_until_off(switch)
        self._hanging_reads.remove(switch)

    def _listen(self):
        for line in self._line.makefile():
            order = json.loads(line)
            if "jam" in order:
                self._jam = order["jam"]
            else:
                self._traps = {order["step"]: order} if "step" in order else {}
            self.tell(f"done {order['id']}")


def wrap_steps(probe):
    """`before_call` and `after_payment` are in the tools themselves."""
    claim, record, call_and_record = (
        write_transactions.claim,
        write_transactions.record,
        write_attempt.call_and_record,
    )
    commit, pay = Tool.commit, shop_gateway.pay

    def claiming(*arguments):
        if claimed := claim(*arguments):
            probe.reach("before_claim")  # The row is written, and its transaction is still open.
        return claimed

    def recording(tx, seen, finding, *arguments):
        recorded = record(tx, seen, finding, *arguments)
        if finding.event is Event.SUCCESS:
            probe.reach("before_record")  # Likewise.
        return recorded

    async def calling_and_recording(*arguments):
        probe.reach("after_claim")
        recorded = await call_and_record(*arguments)
        probe.reach("after_record")
        return recorded

    async def committing(tool, *arguments):
        probe.committing(tool.short_name)
        return await commit(tool, *arguments)

    def paying(key, tenant, order, amount):
        with probe.paying(key, order):
            return pay(key, tenant, order, amount)

    write_transactions.claim, write_transactions.record = claiming, recording
    write_attempt.call_and_record = calling_and_recording
    Tool.commit, shop_gateway.pay = committing, paying


def agent(keyed_url, keyless_url, probe, timeout):
    given = httpx2.AsyncClient(timeout=120, trust_env=False), keyed_url, keyless_url, probe, timeout
    governed.add_to(built := payouts.agent(*given), *given)
    desk = Agent(payouts.AGENT, instructions="Pass refunds on.", transfers=[built])
    relay = Agent(payouts.RELAY, instructions="Ask the specialist.")
    relay.delegate(built, description="Refunds orders.")
    for asker in (desk, built):
        asker.delegate(relay, description="Has orders refunded.")
    return desk


def work(order):
    log = os.open(order["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log, stream.fileno())
    probe = Probe(order["port"], Switches(order["switches"]), order["timeout"])
    logging.getLogger("surecall").addHandler(probe)
    wrap_steps(probe)
    invocation._THREADS.update({lane: ThreadPoolExecutor(THREADS) for lane in invocation._THREADS})
    if order["tamper"]:
        pkgutil.resolve_name(order["tamper"])()
    on_event = Receiver(probe.switches).on_event(probe)
    app = App([agent(*order["gateways"], probe, order["timeout"])], on_event=on_event)
    is_local = {"never": False, "always": True, "some": random.Random(order["log"]).random() < 0.5}
    for served in app.every_agent:
        served.local_model_calls = is_local[order["local_model_calls"]]
    run(app)
    probe.tell("drained")


def preload():
    """Whatever loads on first use. None of it starts a thread, which a fork would lose."""
    settings = Settings()
    agent("", "", None, 1)
    pricing.is_priced(settings.model)
    Gemini(settings)
    Database.from_settings(settings).close()
    load_default_build_id()  # It reads every module, which can take seconds.
    gc.freeze()


def main():
    preload()
    for line in sys.stdin:
        if os.fork() == 0:
            try:
                work(json.loads(line))
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(0)


if __name__ == "__main__":
    main()
