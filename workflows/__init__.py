"""The shop's own Temporal workflows."""
