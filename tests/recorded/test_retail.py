"""Recorded Gemini conversations through the real worker. The stand-in plays the recorded replies."""

import asyncio
from collections import Counter

import pytest

from surecall.activities.model import compaction
from surecall.devserver.standin.signatures import decode
from surecall.rules.signatures import PLACEHOLDER
from tests.recorded.retail import RECORDED_ERROR, Retail, calls_of, output_of, principal_of

AT_ONCE = 16
# In each of these turns, Gemini said that it had made a change that it had not made.
FALSE_CLAIMS = ["a-43/2", "b-48/2", "b-89/3", "b-104/6"]


def landed_writes(retail, conversation):
    return [call for call in calls_of(conversation) if call["name"] in retail.writes and "output" in call]


async def replay_and_compare(surecall, retail):
    last_requests = {}
    room = asyncio.Semaphore(AT_ONCE)

    def respond(request):
        last_requests[request.instructions] = request
        return retail.respond(request)

    async def replay(recording):
        async with room:
            return await retail.replay(surecall.client, recording)

    surecall.gemini.responder, surecall.gemini.record = respond, False
    async with surecall.worker(retail.agent()):
        replayed = await asyncio.gather(*map(replay, retail.conversations))

    assert surecall.gemini.errors == []
    corrected = []
    for (recording, conversation), turns in zip(retail.conversations.items(), replayed, strict=True):
        principal = principal_of(recording)
        cut = compare_answers(turns, conversation, retail.writes)
        corrected += [f"{recording}/{number}" for number in cut]
        compare_transcript(last_requests[retail.instructions(principal)], conversation, cut)
        landed = landed_writes(retail, conversation)
        assert retail.commits[principal.tenant] == [(it["id"], it["name"], it["args"]) for it in landed]
        receipts = [write.receipt for turn in turns for write in turn.writes if write.state == "succeeded"]
        assert receipts == list(map(output_of, landed)), recording
    rounds = sum(len(turn["rounds"]) for it in retail.conversations.values() for turn in it["turns"])
    assert surecall.gemini.request_count == rounds + len(corrected)
    return corrected


def compare_answers(turns, conversation, writes):
    """Each is the recorded one, with lines only after an error. Returns the turns that lost a false claim."""
    cut = []
    for number, (turn, recorded) in enumerate(zip(turns, conversation["turns"], strict=True)):
        answer = recorded["rounds"][-1]["text"].strip()
        assert turn.status == "answered"
        if claims := [flag.text for flag in turn.flags if flag.kind == "false_success"]:
            cut.append(number)
            if not any(step["text"] and step["calls"] for step in recorded["rounds"]):  # Else beside a card.
                assert not any(claim in turn.text.replace("*", "") for claim in claims)
                continue
        assert turn.text.startswith(answer)
        added = turn.text.removeprefix(answer)
        if not any("error" in call and call["name"] in writes for call in calls_of({"turns": [recorded]})):
            assert not added
        elif not any(write.state == "succeeded" for write in turn.writes):
            assert added.startswith("\nNot done: ")
    return cut


def compare_transcript(request, conversation, cut):
    # A reply that lost a false claim is no longer what Gemini signed.
    edited = [step for number in cut for step in conversation["turns"][number]["rounds"] if step["text"]]
    unsigned = [call["id"] for step in edited for call in step["calls"][:1]]
    said = [it["parts"][-1].get("text") for it in request.contents if it["role"] == "user"]
    assert list(filter(None, said)) == [turn["user"] for turn in conversation["turns"]]
    parts = [part for content in request.contents for part in content["parts"]]
    asked = [part for part in parts if "functionCall" in part]
    answered = [part["functionResponse"] for part in parts if "functionResponse" in part]
    for call, part, answer in zip(calls_of(conversation), asked, answered, strict=True):
        assert part["functionCall"]["id"] == answer["id"] == call["id"]
        assert part["functionCall"].get("args", {}) == call["args"]
        signature = PLACEHOLDER if call["id"] in unsigned else call.get("signature", "")
        assert decode(part.get("thoughtSignature", "")) == decode(signature)
        if "error" in call:
            error = {"code": RECORDED_ERROR, "message": call["error"], "retryable": False}
            assert answer["response"] == {"ok": False, "error": error}
        else:
            assert answer["response"].get("data") == output_of(call), answer


@pytest.mark.timeout(900)
async def test_recordings_reach_their_answers_and_commit_each_write_once(surecall, corpus, sampled):
    retail = Retail.load(corpus / "retail")
    everything = retail.conversations
    assert (len(everything), sum(len(landed_writes(retail, it)) for it in everything.values())) == (223, 343)
    # Besides, the first with each outcome of each tool.
    firsts = {
        (call["name"], "error" in call): name
        for name, conversation in reversed(everything.items())
        for call in calls_of(conversation)
    }
    wanted = {*firsts.values(), *(turn.partition("/")[0] for turn in FALSE_CLAIMS)}
    retail.conversations = {name: everything[name] for name in sampled(everything, 40, wanted.__contains__)}

    assert await replay_and_compare(surecall, retail) == FALSE_CLAIMS


@pytest.mark.timeout(1_800)
async def test_no_request_is_refused_under_compaction_and_changed_instructions(surecall, corpus, sampled):
    retail, room, counts = Retail.load(corpus / "retail"), asyncio.Semaphore(AT_ONCE), Counter()
    sample = sampled(retail.conversations, 40)
    as_deployed = retail.instructions

    def instructions(principal):
        is_late = 2 * retail.turn_now[principal.user] >= len(retail.conversations[principal.user]["turns"])
        return "Be brief.\n" * is_late + as_deployed(principal)

    def respond(request):
        if request.instructions == compaction.INSTRUCTIONS:
            counts["summaries"] += 1
            return "The customer asked about their orders."
        sent = [part.get("thoughtSignature") for it in request.contents for part in it["parts"]]
        counts["signatures"] += sum(it not in (None, PLACEHOLDER) for it in sent)
        counts["placeholders"] += sent.count(PLACEHOLDER)
        counts["changed"] += request.instructions.startswith("Be brief.")
        return retail.respond(request)

    async def replay(recording):
        async with room:
            return await retail.replay(
                surecall.client, recording, copy=1, before_turn=retail.turn_now.__setitem__
            )

    retail.instructions, surecall.gemini.responder, surecall.gemini.record = instructions, respond, False
    async with surecall.worker(retail.agent(), compact_after_tokens=3_000):
        turns = [turn for ended in await asyncio.gather(*map(replay, sample)) for turn in ended]

    claims = [[flag.text for flag in turn.flags if flag.kind == "false_success"] for turn in turns]
    print("\nCorrected:", *filter(None, claims), sep="\n")
    requests = surecall.gemini.request_count
    print(f"\n{len(sample)} conversations, {len(turns)} turns, {requests} requests: {counts}")
    assert (surecall.gemini.rejections, surecall.gemini.errors) == ([], [])
    assert {turn.status for turn in turns} == {"answered"}
    assert all(counts[name] for name in ("summaries", "signatures", "placeholders", "changed"))
    for recording in sample:
        landed = [call["id"] for call in landed_writes(retail, retail.conversations[recording])]
        assert [call_id for call_id, _, _ in retail.commits[principal_of(recording, 1).tenant]] == landed


async def test_a_small_recording_with_parallel_writes_and_errors_replays(surecall):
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
    await replay_and_compare(surecall, retail)
    assert [call_id for call_id, _, _ in retail.commits["long/0"]] == ["cancel-B", "cancel-A"]
