"""The public types: messages, events, errors, and what tools and hooks are given. Nothing here does I/O."""
