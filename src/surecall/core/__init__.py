"""Messages, errors and pure rules. Nothing here does I/O."""
