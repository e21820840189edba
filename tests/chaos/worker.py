"""The harness's worker program: loads Surecall once, then forks a worker for each line on its input.

Each worker is an ordinary one, with the steps of a write wrapped so that it can be ordered to kill or stop
itself at one of them. It never gets reaped, so its process ID cannot pass to a stranger.
"""

import gc
import json
import logging
import os
import pkgutil
import socket
import sys
import threading
import traceback

from surecall import Settings
from surecall.activities import writer
from surecall.core.ledger import Event
from surecall.gemini import Gemini, pricing
from surecall.store import ledger
from surecall.store.database import Database
from surecall.worker.serving import run
from tests.chaos import payouts


class Probe(logging.Handler):
    """A worker's line to the harness: traps come in, and what happened goes out."""

    def __init__(self, port):
        super().__init__()
        self._line = socket.create_connection(("127.0.0.1", port))
        self._traps = {}
        self.tell(str(os.getpid()))
        threading.Thread(target=self._listen, daemon=True).start()

    def tell(self, event):
        self._line.sendall(f"{event}\n".encode())

    def emit(self, record):
        for words, event in (("Serving on", "ready"), ("Finishing what", "draining")):
            if str(record.msg).startswith(words):
                self.tell(event)

    def reach(self, step):
        if trap := self._traps.pop(step, None):
            self.tell(f"sprung {trap['id']}")
            os.kill(os.getpid(), trap["signal"])

    def _listen(self):
        for line in self._line.makefile():
            order = json.loads(line)
            self._traps = {order["step"]: order} if "step" in order else {}
            self.tell(f"done {order['id']}")


def wrap_steps(probe):
    """`before_call` and `after_payment` are in the tool itself."""
    claim, report, attempt = ledger.claim, ledger.report, writer.attempt

    def claiming(*arguments, **options):
        if claimed := claim(*arguments, **options):
            probe.reach("before_claim")  # The row is written, and its transaction is still open.
        return claimed

    def reporting(tx, key, event, *arguments, **options):
        entry = report(tx, key, event, *arguments, **options)
        if event is Event.SUCCESS:
            probe.reach("before_record")  # Likewise.
        return entry

    async def then_reach(step, work):
        if entry := await work:
            probe.reach(step)
        return entry

    async def attempting(runtime, tool, committing_claim, *arguments):
        claimed = then_reach("after_claim", committing_claim)
        return await then_reach("after_record", attempt(runtime, tool, claimed, *arguments))

    ledger.claim, ledger.report, writer.attempt = claiming, reporting, attempting


def work(order):
    log = os.open(order["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log, stream.fileno())
    probe = Probe(order["port"])
    logging.getLogger("surecall").addHandler(probe)
    wrap_steps(probe)
    if order["tamper"]:
        pkgutil.resolve_name(order["tamper"])()
    run(payouts.agent(*order["gateways"], probe, order["timeout"]))
    probe.tell("drained")


def preload():
    """Whatever loads on first use. None of it starts a thread, which a fork would lose."""
    settings = Settings()
    payouts.agent("", "", None, 1)
    pricing.is_priced(settings.model)
    Gemini(settings)
    Database.from_settings(settings).close()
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
