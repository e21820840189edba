"""Run the payment service on its own: `python -m activities.gateway`."""

import argparse
import signal
from contextlib import nullcontext
from pathlib import Path

from activities.gateway import DEFAULT_PORT, webhook_secret
from activities.gateway.server import Gateway
from activities.gateway.webhooks import WebhookSender

parser = argparse.ArgumentParser(
    prog="python -m activities.gateway", description="The shop's payment service."
)
parser.add_argument("--host", default="127.0.0.1")
parser.add_argument("--port", type=int, default=DEFAULT_PORT)
parser.add_argument("--file", type=Path, default=Path(".surecall/gateway.db"), help="where payments are kept")
parser.add_argument("--webhook-url", help="who is told of bank payouts, signed with SHOP_WEBHOOK_SECRET")
options = parser.parse_args()

try:
    gateway = Gateway(options.file, host=options.host, port=options.port)
except (OSError, OverflowError) as error:
    parser.error(f"cannot serve {options.file} on port {options.port}: {error}. Change --port or --file.")

stop_signals = {signal.SIGINT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, stop_signals)
with (
    gateway,
    WebhookSender(gateway, url, webhook_secret()) if (url := options.webhook_url) else nullcontext(),
):
    print(f"Payment gateway at {gateway.url}", flush=True)
    signal.sigwait(stop_signals)
