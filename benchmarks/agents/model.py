"""The stand-in for Gemini, as a process. It makes each answer from what has reached it."""

import json
import signal

from benchmarks.agents import tasks
from benchmarks.model import SIGNATURE_BYTES, requests
from benchmarks.scripts import texts_of
from surecall.testing import GeminiStandIn, Scripted, StandInRequest, call


def respond(request: StandInRequest) -> Scripted:
    requests.add(subject := request.user_text.split()[-1])
    if tasks.TRIAGE in request.instructions:
        return json.dumps(tasks.verdict_on(subject)) if request.response_schema else "There is no schema."
    is_front = tasks.FRONT in request.instructions
    if not request.results:
        return call("ask_research", request=f"Find {subject}") if is_front else call("look_up", order=subject)
    found = next((it for it in texts_of(request.results[0][1]) if subject in it), "nothing came")
    return f"I hear that {found}." if is_front else found


if __name__ == "__main__":
    with GeminiStandIn(
        respond, record=False, signature_bytes=SIGNATURE_BYTES, bind_signatures=False
    ) as gemini:
        requests.add(gemini.environment)
        signal.pause()
