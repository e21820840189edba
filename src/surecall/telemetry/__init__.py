"""Traces and metrics. Each module loads its own libraries, so that what is not used costs nothing."""
