"""Surecall against its peers (`python -m benchmarks`), and at scale (`python -m benchmarks.scale`)."""
