"""The transcript that an answer is checked against, where delegates have worked for it.

A delegate's answer is a model's words, and so supports nothing. What its tools returned does.
"""

from collections.abc import Collection, Sequence
from itertools import pairwise

from surecall.base_models import JsonObject
from surecall.quality.answer_check.evidence import MAX_CONTENTS
from surecall.rules.delegation import MAX_IN_TURN
from surecall.store import delegations
from surecall.store.database import Database


async def with_delegates_results(
    database: Database,
    conversation: str,
    message_id: str,
    contents: Sequence[JsonObject],
    tools: Collection[str],
) -> Sequence[JsonObject]:
    """`tools` are those that ask a delegate. Only the latest delegations are read."""
    recent = contents[-MAX_CONTENTS:] if tools else ()
    if not any(_is_answer_of(tools, part) for content in recent for part in content["parts"]):
        return contents
    transcripts = await database.read(delegations.latest_contents, conversation, MAX_IN_TURN)
    earlier: list[JsonObject] = []
    own: list[JsonObject] = []
    for made_for, transcript in transcripts:
        (own if made_for == message_id else earlier).extend(_rounds(transcript))
    return [_without_answers(content, tools) for content in (*earlier, *recent, *own)]


def _is_answer_of(tools: Collection[str], part: JsonObject) -> bool:
    answer = part.get("functionResponse")
    return bool(answer and answer["name"] in tools)


def _rounds(transcript: Sequence[JsonObject]) -> list[JsonObject]:
    """The calls and their results, without the request and without what the delegate said."""
    rounds: list[JsonObject] = []
    for asked, answered in pairwise(transcript):
        if calls := [part for part in asked["parts"] if "functionCall" in part]:
            rounds += [asked | {"parts": calls}, answered]
    return rounds


def _without_answers(content: JsonObject, tools: Collection[str]) -> JsonObject:
    def emptied(part: JsonObject) -> JsonObject:
        answer = part["functionResponse"]
        return {"functionResponse": answer | {"response": {"ok": answer["response"].get("ok")}}}

    return content | {"parts": [emptied(it) if _is_answer_of(tools, it) else it for it in content["parts"]]}
