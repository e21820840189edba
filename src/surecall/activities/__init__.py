"""What the workflow asks for. Each activity can run again, also beside itself, to no ill effect."""

from surecall.activities.registry import activities_of
from surecall.activities.runtime import Runtime

__all__ = ["Runtime", "activities_of"]
