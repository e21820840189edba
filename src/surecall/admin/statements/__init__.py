"""Comparing a provider's statement with the ledger."""
