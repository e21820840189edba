"""What `surecall serve` runs, for the benchmark's agents."""

import sys

from surecall.server.uvicorn_server import run

if __name__ == "__main__":
    run(sys.argv[2:], "127.0.0.1", int(sys.argv[1]))
