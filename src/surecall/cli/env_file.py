"""`.env` holds a deployment's secrets and addresses, so commands do not read it. People expect them to."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path

_NEEDS = {
    **dict.fromkeys(("dev", "worker", "eval"), "GEMINI_API_KEY"),
    **dict.fromkeys(("serve", "token"), "SURECALL_JWT_SECRET"),
}


def note_unread_setting(command: str | None) -> None:
    if (name := _NEEDS.get(command or "")) is None or name in os.environ:
        return
    with suppress(OSError):
        text = Path(".env").read_text(encoding="utf-8-sig", errors="replace")
        if re.search(rf"(?m)^ *(export +)?{name} *= *['\"]?\w", text):
            note = (
                f"Note: .env has {name}, but only Docker Compose reads that file. To use it here, export it."
            )
            print(note, file=sys.stderr)
