"""What a worker remembers in order to read less from the database. Forgetting any of it is harmless."""

import threading
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass, replace

from cachetools import FIFOCache, LRUCache
from temporalio import activity

from surecall.store.calls import Call
from surecall.store.sealed import Answer
from surecall.store.transcript import Conversation, Transcript

_CACHED_TRANSCRIPT_BYTES = 24_000_000
_CACHED_TRANSCRIPTS = 1_000
_CACHED_STEPS = 256

FOLLOWS_A_LOCAL_ATTEMPT = ContextVar("surecall_follows_a_local_attempt", default=False)


def attempt() -> int:
    """Temporal's count for the running activity, and the local attempt before it."""
    return activity.info().attempt + FOLLOWS_A_LOCAL_ATTEMPT.get()


def _weight(transcript: Transcript) -> int:
    """The floor bounds how many are kept. The cache would refuse one above the ceiling."""
    floor = _CACHED_TRANSCRIPT_BYTES // _CACHED_TRANSCRIPTS
    return min(max(transcript.size, floor), _CACHED_TRANSCRIPT_BYTES)


class Transcripts:
    """The most recently used transcripts, so that a model call reads only the steps it has not seen."""

    def __init__(self) -> None:
        self._known: LRUCache[str, Transcript] = LRUCache(_CACHED_TRANSCRIPT_BYTES, _weight)
        self._lock = threading.Lock()  # The database's threads read it too.

    def get(self, conversation: str) -> Transcript | None:
        with self._lock:
            return self._known.get(conversation)

    def put(self, conversation: str, transcript: Transcript) -> None:
        with self._lock:
            self._known[conversation] = transcript


@dataclass
class Fresh:
    conversation: Conversation
    seq: int
    calls: list[Call]


class FreshCalls:
    """The calls of the step that this worker has just stored, with their answers as it stores those.

    They save four SQL statements in a round with one call.
    Only an activity's first attempt in the same workflow run may use them. After a retry, a reset or a
    continue-as-new, somebody else may have got further, and only the database knows.
    """

    def __init__(self) -> None:
        self._by_run: FIFOCache[str | None, Fresh] = FIFOCache(_CACHED_STEPS)

    def put(self, fresh: Fresh) -> None:
        self._by_run[activity.info().workflow_run_id] = fresh

    def take(self) -> Fresh | None:
        fresh = self._by_run.pop(activity.info().workflow_run_id, None)
        return fresh if attempt() == 1 else None

    def calls(self, seq: int) -> Sequence[Call]:
        fresh = self._by_run.get(activity.info().workflow_run_id)
        return fresh.calls if fresh and fresh.seq == seq and attempt() == 1 else ()

    def call(self, seq: int, position: int) -> Call | None:
        return known[position] if (known := self.calls(seq)) else None

    def note(self, call: Call, answer: Answer) -> None:
        fresh = self._by_run.get(activity.info().workflow_run_id)
        if fresh and fresh.seq == call.seq:
            fresh.calls[call.position] = replace(call, answer=answer)
