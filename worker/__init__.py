"""The shop's entry point. Run it with `python -m worker`."""
