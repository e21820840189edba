"""Recorded Gemini conversations through the real worker. The stand-in plays the recorded replies."""

import asyncio

import pytest

from surecall.testing.standin.signatures import decode
from tests.recorded.retail import RECORDED_ERROR, Retail, calls_of, output_of, principal_of

AT_ONCE = 16


async def replay_and_compare(rig, retail):
    last_requests = {}
    room = asyncio.Semaphore(AT_ONCE)

    def respond(request):
        last_requests[request.instructions] = request
        return retail.respond(request)

    async def replay(recording):
        async with room:
            return await retail.replay(rig.client, recording)

    rig.gemini.responder, rig.gemini.record = respond, False
    async with rig.worker(retail.agent()):
        replayed = await asyncio.gather(*map(replay, retail.conversations))

    assert rig.gemini.errors == []
    for (recording, conversation), turns in zip(retail.conversations.items(), replayed, strict=True):
        principal, calls = principal_of(recording), calls_of(conversation)
        answers = [("answered", turn["rounds"][-1]["text"].strip()) for turn in conversation["turns"]]
        assert [(turn.status, turn.text) for turn in turns] == answers, recording
        compare_transcript(last_requests[retail.instructions(principal)], conversation)
        landed = [call for call in calls if call["name"] in retail.writes and "output" in call]
        assert retail.commits[principal.tenant] == [(it["id"], it["name"], it["args"]) for it in landed]
        receipts = [write.receipt for turn in turns for write in turn.writes if write.state == "succeeded"]
        assert receipts == list(map(output_of, landed)), recording
    rounds = sum(len(turn["rounds"]) for it in retail.conversations.values() for turn in it["turns"])
    assert rig.gemini.request_count == rounds


def compare_transcript(request, conversation):
    said = [it["parts"][0].get("text") for it in request.contents if it["role"] == "user"]
    assert list(filter(None, said)) == [turn["user"] for turn in conversation["turns"]]
    parts = [part for content in request.contents for part in content["parts"]]
    asked = [part for part in parts if "functionCall" in part]
    answered = [part["functionResponse"] for part in parts if "functionResponse" in part]
    for call, part, answer in zip(calls_of(conversation), asked, answered, strict=True):
        assert part["functionCall"]["id"] == answer["id"] == call["id"]
        assert part["functionCall"].get("args", {}) == call["args"]
        assert decode(part.get("thoughtSignature", "")) == decode(call.get("signature", ""))
        if "error" in call:
            error = {"code": RECORDED_ERROR, "message": call["error"], "retryable": False}
            assert answer["response"] == {"ok": False, "error": error}
        else:
            assert answer["response"].get("data") == output_of(call), answer


@pytest.mark.timeout(900)
async def test_every_recorded_conversation_reaches_its_answers_and_commits_each_write_once(rig, corpus):
    retail = Retail.load(corpus / "retail")
    await replay_and_compare(rig, retail)
    assert (len(retail.conversations), sum(map(len, retail.commits.values()))) == (223, 343)


async def test_a_small_recording_with_parallel_writes_and_errors_replays(rig):
    def step(*calls):
        made = [
            {"id": f"{name}-{order}", "name": name, "args": {"order_id": order}, **outcome}
            for name, order, outcome in calls
        ]
        return {"text": None, "calls": [made[0] | {"signature": "c2ln+/8="}, *made[1:]]}

    def turn(user, *steps):
        return {"user": user, "rounds": [*steps, {"text": f"About: {user}", "calls": []}]}

    done, refused = {"output": '{"status": "cancelled"}'}, {"error": "Error: too late"}
    turns = [
        turn("Where are they?", step(("track", "A", {"output": "packed"}), ("track", "Z", refused))),
        turn("Cancel all", step(("cancel", "B", done), ("cancel", "C", refused), ("cancel", "A", done))),
    ]
    schema = {"type": "object", "properties": {"order_id": {"type": "string"}}}
    tools = [
        {"name": name, "kind": kind, "description": f"{name} an order", "parameters": schema}
        for name, kind in (("track", "READ"), ("cancel", "WRITE"))
    ]
    retail = Retail("Help.", tools, {"long": {"turns": turns}, "short": {"turns": turns[:1]}})
    await replay_and_compare(rig, retail)
    assert [call_id for call_id, _, _ in retail.commits["long/0"]] == ["cancel-B", "cancel-A"]
