"""Run the payment service on its own: `python -m activities.gateway`."""

import argparse
import signal
from pathlib import Path

from activities.gateway import DEFAULT_PORT
from activities.gateway.server import Gateway

parser = argparse.ArgumentParser(
    prog="python -m activities.gateway", description="The shop's payment service."
)
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--port", type=int, default=DEFAULT_PORT)
parser.add_argument("--file", type=Path, default=Path(".surecall/gateway.db"), help="where payments are kept")
options = parser.parse_args()

try:
    gateway = Gateway(options.file, host=options.host, port=options.port)
except (OSError, OverflowError) as error:
    parser.error(f"cannot serve {options.file} on port {options.port}: {error}. Change --port or --file.")

stop_signals = {signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)
with gateway:
    print(f"Payment gateway at {gateway.url}", flush=True)
    signal.sigwait(stop_signals)
