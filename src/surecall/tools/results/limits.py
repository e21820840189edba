"""How large a result may be."""

from typing import Any

MAX_RAW_BYTES = 16_000_000
MAX_VALUES = 1_000_000
MAX_DEPTH = 32


class TooLarge(Exception):
    def __init__(self) -> None:
        super().__init__(
            f"The result has more than {MAX_RAW_BYTES:,} bytes or {MAX_VALUES:,} values. "
            "Filter, limit or summarise it in the tool."
        )


def require_count(values: int) -> None:
    if values > MAX_VALUES:
        raise TooLarge


def survey(value: object) -> None:
    """Counts plain lists and dicts a level at a time, which refuses most bulk far sooner than a walk does."""
    level: list[Any] = [value] if type(value) in (dict, list) else []
    above: set[int] = set()
    count = 0
    for _ in range(MAX_DEPTH):
        if not level:
            return
        require_count(count := count + sum(map(len, level)))
        above.update(map(id, level))
        level = [
            item
            for container in level
            for item in (container.values() if type(container) is dict else container)
            if type(item) in (dict, list) and id(item) not in above
        ]
