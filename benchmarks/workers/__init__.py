"""One worker program for each contender. A peer's runs in an environment that has no Surecall."""
