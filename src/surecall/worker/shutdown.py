"""Ending the process, whatever its threads are doing."""

import os
import sys
from contextlib import suppress
from threading import Timer


def exit_within(seconds: float, status: int) -> None:
    """Python waits at exit for a pool's threads, and one that runs a stuck tool would never end."""

    def leave() -> None:
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)

    deadline = Timer(seconds, leave)
    deadline.daemon = True
    deadline.start()
