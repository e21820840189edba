"""Typed runs and a delegated turn, beside Pydantic AI on Temporal."""
