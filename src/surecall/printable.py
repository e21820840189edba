"""Making what users and the model wrote safe to print."""

import re

_ISOLATED = re.compile("\u2068([^\u2068\u2069\n]*)\u2069")


def inert(text: str) -> str:
    """Without escape sequences or direction overrides, which could redraw a confirmation prompt."""
    # The marks around a right-to-left value in a summary affect only what is between them.
    parts = _ISOLATED.split(text)
    return "".join(
        f"\u2068{_printable(it)}\u2069" if at % 2 else _printable(it) for at, it in enumerate(parts)
    )


def _printable(text: str) -> str:
    return "".join(
        char if char.isprintable() or char in "\n\t\u200c\u200d\u00a0\u3000" else "\ufffd" for char in text
    )


def one_line(text: str) -> str:
    return " ".join(text.split())
