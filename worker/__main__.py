"""Serve the shop until SIGTERM or SIGINT."""

from surecall.worker import run
from worker.app import app

run(app)
