"""The worker's side: a Temporal plugin that does all the wiring, and a worker that uses it."""

from surecall.worker.app import App, Demo
from surecall.worker.plugin import SurecallPlugin
from surecall.worker.serving import run, serving

__all__ = ["App", "Demo", "SurecallPlugin", "run", "serving"]
