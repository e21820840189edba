"""How good the answers are: the answer check, feedback and the report."""
