"""The stand-in for Gemini, as a process. It refuses to go on unless the right results reach it."""

import json
import re
import signal
import time
from collections.abc import Iterator

from pydantic_core import to_json

from benchmarks import retail, shop
from benchmarks.call_log import CallLog
from benchmarks.scripts import SEARCH, Round, Turn, texts_of
from surecall.activities.model import compaction
from surecall.base_models import JsonObject
from surecall.devserver.standin.replies import Pause
from surecall.testing import Call, GeminiStandIn, Scripted, StandInRequest, delayed

SIGNATURE_BYTES = 900
PIECE_CHARACTERS, PIECE_SECONDS = 400, 0.05
SUMMARY_TAG = "summary"
_SIGNATURE = re.compile(rb',?"thought_?[sS]ignature":"[^"]*"')

requests = CallLog.of_this_process("model")


def respond(request: StandInRequest) -> Scripted:
    arrived = time.monotonic()
    if request.instructions == compaction.INSTRUCTIONS:
        requests.add(SUMMARY_TAG, 0, len(request.contents), arrived, _size(request))
        return "The customer asked after many orders, and each was looked up and settled. " * 40
    turn = Turn.of(request.user_text)
    rounds, number = turn.rounds, request.round
    requests.add(turn.tag, number, len(request.contents), arrived, _size(request))
    if fault := _fault(request, turn, rounds[number - 1] if number else Round(None)):
        return fault
    text, calls = rounds[number]
    if turn.kind == "spoken" and text:
        return delayed(turn.delay, list(_paced(text)))
    said: list[str | Call] = [text] if text else []
    said += [_as_declared(request, call.name, call.args, call.signature) for call in calls]
    return delayed(turn.delay, said) if turn.delay else said


def _paced(text: str) -> Iterator[str | Pause]:
    for start in range(0, len(text), PIECE_CHARACTERS):
        yield from (text[start : start + PIECE_CHARACTERS], Pause(PIECE_SECONDS))


def _fault(request: StandInRequest, turn: Turn, previous: Round) -> str | None:
    """Given as the answer, which the driver then refuses."""
    is_recorded = turn.kind == "recorded"
    if (retail.policy() if is_recorded else shop.INSTRUCTIONS).strip() not in request.instructions:
        return "The instructions are missing."
    expected = len(retail.tools()) if is_recorded else shop.USUAL_TOOLS
    if len(request.declared) < expected and SEARCH not in request.declarations:
        return "Some tools are not declared."
    if any(call.evidence not in json.dumps(request.contents) for call in turn.preloaded):
        return "The preloaded results are missing."
    for call, (_, result) in zip(previous.calls, request.results, strict=True):
        if not any(call.evidence in text for text in texts_of(result)):
            return f"The result of {call.name} is wrong: {json.dumps(result)[:300]}"
    return None


def _as_declared(request: StandInRequest, name: str, args: JsonObject, signature: str | None) -> Call:
    """Surecall declares an action under the name of its first half, and Pydantic AI's search takes a list."""
    if name == SEARCH and "queries" in json.dumps(request.declarations[SEARCH]):
        args = {"queries": [args["query"]]}
    return Call(name if name in request.declarations else f"prepare_{name}", args, signature=signature)


def _size(request: StandInRequest) -> int:
    """As compact JSON, since spacing costs no tokens, and without the signatures that Gemini made."""
    return len(_SIGNATURE.sub(b"", to_json(request.body)))


if __name__ == "__main__":
    # Hashing each prompt would take CPU from the workers that are being timed.
    with GeminiStandIn(
        respond, record=False, signature_bytes=SIGNATURE_BYTES, bind_signatures=False
    ) as model:
        requests.add(model.environment)
        signal.pause()
