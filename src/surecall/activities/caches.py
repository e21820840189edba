"""What a worker remembers in order to read less from the database. Forgetting any of it is harmless."""

from collections import OrderedDict
from dataclasses import dataclass, replace

from temporalio import activity

from surecall.store.calls import Call
from surecall.store.sealed import Answer
from surecall.store.transcript import Conversation, Transcript

_CACHED_TRANSCRIPT_BYTES = 24_000_000
_CACHED_TRANSCRIPTS = 1_000
_CACHED_STEPS = 256


class Transcripts:
    """The most recently used transcripts, so that a model call reads only the steps it has not seen."""

    def __init__(self) -> None:
        self._known: OrderedDict[str, Transcript] = OrderedDict()
        self._size = 0

    def get(self, conversation: str) -> Transcript | None:
        return self._known.get(conversation)

    def put(self, conversation: str, transcript: Transcript) -> None:
        if replaced := self._known.pop(conversation, None):
            self._size -= replaced.size
        self._known[conversation] = transcript
        self._size += transcript.size
        while self._size > _CACHED_TRANSCRIPT_BYTES or len(self._known) > _CACHED_TRANSCRIPTS:
            self._size -= self._known.popitem(last=False)[1].size


@dataclass
class Fresh:
    conversation: Conversation
    seq: int
    calls: list[Call]


class FreshCalls:
    """The calls of the step that this worker has just stored, with their answers as it stores those.

    Only an activity's first attempt in the same workflow run may use them. After a retry, a reset or a
    continue-as-new, somebody else may have got further, and only the database knows.
    """

    def __init__(self) -> None:
        self._by_run: dict[str | None, Fresh] = {}

    def put(self, fresh: Fresh) -> None:
        self._by_run[activity.info().workflow_run_id] = fresh
        if len(self._by_run) > _CACHED_STEPS:
            del self._by_run[next(iter(self._by_run))]

    def take(self) -> Fresh | None:
        info = activity.info()
        fresh = self._by_run.pop(info.workflow_run_id, None)
        return fresh if info.attempt == 1 else None

    def call(self, seq: int, position: int) -> Call | None:
        info = activity.info()
        fresh = self._by_run.get(info.workflow_run_id)
        return fresh.calls[position] if fresh and fresh.seq == seq and info.attempt == 1 else None

    def note(self, call: Call, answer: Answer) -> None:
        fresh = self._by_run.get(activity.info().workflow_run_id)
        if fresh and fresh.seq == call.seq:
            fresh.calls[call.position] = replace(call, answer=answer)
