"""How long search and the console's lists take on a large database: `python -m benchmarks.lists`."""
