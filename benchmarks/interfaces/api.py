"""What `surecall serve` runs, for the benchmark's agent."""

import sys

from benchmarks.workers.common import AGENT
from surecall.server.uvicorn_server import run

if __name__ == "__main__":
    run([AGENT], "127.0.0.1", int(sys.argv[1]))
