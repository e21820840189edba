"""What one principal may ask of one process."""

import math
import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from surecall.api.messages import Principal
from surecall.server.problems import Problem

MAX_TRACKED = 100_000
_MINUTE = 60.0


class Rate:
    """A bucket of `per_minute` requests that refills evenly. A full bucket takes no memory."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._per_minute, self._cost, self._clock = per_minute, _MINUTE / per_minute, clock
        self._full_at: OrderedDict[tuple[str, str], float] = OrderedDict()

    def __len__(self) -> int:
        return len(self._full_at)

    def spend(self, principal: Principal) -> None:
        now, key, full_at = self._clock(), (principal.tenant, principal.user), self._full_at
        owed = max(full_at.pop(key, now) - now, 0)
        while full_at and (len(full_at) >= MAX_TRACKED or next(iter(full_at.values())) <= now):
            full_at.popitem(last=False)
        # Rounded, or the sum of a whole burst could pass the minute by a rounding error.
        wait = round(owed + self._cost - _MINUTE, 4)
        full_at[key] = now + owed + (0 if wait > 0 else self._cost)
        if wait > 0:
            detail = f"You may make {self._per_minute:,} requests a minute. Wait as Retry-After says."
            raise Problem(429, "rate_limited", detail, {"Retry-After": str(math.ceil(wait))})


class Slots:
    """How many `things` a principal may have open at once."""

    def __init__(self, limit: int, things: str) -> None:
        self._limit, self._things = limit, things
        self._held: Counter[tuple[str, str]] = Counter()

    @contextmanager
    def held(self, principal: Principal) -> Iterator[None]:
        key = principal.tenant, principal.user
        if self._held[key] >= self._limit:
            detail = f"You may have {self._limit} {self._things} open at once. End one first."
            raise Problem(429, f"too_many_{self._things}", detail, {"Retry-After": "5"})
        self._held[key] += 1
        try:
            yield
        finally:
            self._held[key] -= 1
            if not self._held[key]:
                del self._held[key]
