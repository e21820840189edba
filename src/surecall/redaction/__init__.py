"""Keeping credentials and payment card numbers out of whatever is stored, logged or shown."""
