"""The stand-in for Gemini, as a process. It refuses to go on unless the right results reach it."""

import json
import signal
import time
from collections.abc import Iterator

from benchmarks import retail, shop
from benchmarks.call_log import CallLog
from benchmarks.scripts import Round, Turn, texts_of
from surecall.activities.model import compaction
from surecall.devserver.standin.replies import Pause
from surecall.testing import Call, GeminiStandIn, Scripted, StandInRequest, delayed

SIGNATURE_BYTES = 900
PIECE_CHARACTERS, PIECE_SECONDS = 400, 0.05
SUMMARY_TAG = "summary"

requests = CallLog.of_this_process("model")


def respond(request: StandInRequest) -> Scripted:
    arrived = time.monotonic()
    if request.instructions == compaction.INSTRUCTIONS:
        requests.add(SUMMARY_TAG, 0, len(request.contents), arrived)
        return "The customer asked after many orders, and each was looked up and settled. " * 40
    turn = Turn.of(request.user_text)
    requests.add(turn.tag, request.round, len(request.contents), arrived)
    rounds = turn.rounds
    if fault := _fault(request, turn, rounds[request.round - 1] if request.round else Round(None)):
        return fault
    text, calls = rounds[request.round]
    if turn.kind == "spoken" and text:
        return delayed(turn.delay, list(_paced(text)))
    said: list[str | Call] = [text] if text else []
    said += [Call(_declared(request, call.name), call.args, signature=call.signature) for call in calls]
    return delayed(turn.delay, said) if turn.delay else said


def _paced(text: str) -> Iterator[str | Pause]:
    for start in range(0, len(text), PIECE_CHARACTERS):
        yield from (text[start : start + PIECE_CHARACTERS], Pause(PIECE_SECONDS))


def _fault(request: StandInRequest, turn: Turn, previous: Round) -> str | None:
    """Given as the answer, which the driver then refuses."""
    is_recorded = turn.kind == "recorded"
    if (retail.policy() if is_recorded else shop.INSTRUCTIONS).strip() not in request.instructions:
        return "The instructions are missing."
    if len(request.declared) < (len(retail.tools()) if is_recorded else shop.USUAL_TOOLS):
        return "Some tools are not declared."
    for call, (_, result) in zip(previous.calls, request.results, strict=True):
        if not any(call.evidence in text for text in texts_of(result)):
            return f"The result of {call.name} is wrong: {json.dumps(result)[:300]}"
    return None


def _declared(request: StandInRequest, name: str) -> str:
    """Surecall declares an action under the name of its first half."""
    return name if name in request.declarations else f"prepare_{name}"


if __name__ == "__main__":
    # Hashing each prompt would take CPU from the workers that are being timed.
    with GeminiStandIn(
        respond, record=False, signature_bytes=SIGNATURE_BYTES, bind_signatures=False
    ) as model:
        requests.add(model.environment)
        signal.pause()
