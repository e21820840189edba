"""A conversation that really happened, as a case that runs without the data it ran on."""

import yaml

from surecall.admin.timeline import CallRecord, CardRecord, Said, TurnRecord
from surecall.api.messages import CardState
from surecall.base_models import JsonObject
from surecall.client.records import Records
from surecall.evals.case_files import EvalError
from surecall.tools import READ_MORE

_HEADING = (
    "# The expectations are what the model did, right or wrong. Correct them, and remove personal data.\n"
)
_DECISIONS = {CardState.APPROVED: "confirm", CardState.DECLINED: "decline"}
_FAULTS = {"TIMEOUT": "timeout", "OUTCOME_UNKNOWN": "timeout", "TOOL_FAILED": "error"}
_MISTAKES = ("INVALID_ARGUMENTS", "UNKNOWN_TOOL", "TOOL_NOT_ALLOWED", "CALL_BARRED")
_UNDECIDED = (None, "SUPERSEDED", "EXPIRED", "NOT_RUN", "DECLINED")


async def export_case(records: Records, agent: str, conversation_id: str, *, tenant: str) -> JsonObject:
    """Stubs hold what the model saw, so hidden and masked fields stay out of the file."""
    page = await records.transcript(agent, conversation_id, tenant=tenant)
    user, turns = page.conversation.user, page.turns
    while page.earlier:
        page = await records.transcript(agent, conversation_id, tenant=tenant, cursor=page.earlier)
        turns = page.turns + turns
    exported, stubs = [], []
    for turn in turns:
        opening = turn.entries[0]
        if not isinstance(opening, Said) or opening.kind not in ("user", "notice"):
            break  # Staff took over.
        if opening.files or any(call.files for call in turn.calls):
            break  # A case holds no files, and without them the model would rightly behave otherwise.
        calls = [call for call in turn.calls if call.tool != READ_MORE and call.outcome not in _MISTAKES]
        calls = [call for call in calls if call.found is None]  # A search needs no data, and must really run.
        cards = {entry.call_id: entry for entry in turn.entries if isinstance(entry, CardRecord)}
        exported.append(_turn(turn, opening, [it for it in calls if not it.preloaded], list(cards.values())))
        stubs += [_stub(call, cards.get(call.call_id)) for call in calls if not call.delegated_to]
        if turn.status == "handed_off":
            break
    if not exported:
        raise EvalError(
            f"The model answered no message in the conversation {conversation_id!r} before staff or files "
            "came into it. A case can hold neither."
        )
    return {
        "id": conversation_id,
        "labelled_by": "copied from a conversation, as the model behaved in it",
        "agent": agent,
        "principal": {"tenant": tenant, "user": user},
        "turns": exported,
        "stubs": stubs,
    }


def _turn(turn: TurnRecord, opening: Said, calls: list[CallRecord], cards: list[CardRecord]) -> JsonObject:
    fields: JsonObject = {"say" if opening.kind == "user" else "notify": opening.text, "calls": []}
    for call in calls:
        outcome = {} if call.outcome in (*_UNDECIDED, "OK") else {"outcome": call.outcome}
        arguments = {} if call.delegated_to else {"args": call.arguments}  # A request is prose.
        fields["calls"].append({"tool": call.tool} | arguments | outcome)
    if decisions := [_DECISIONS[card.state] for card in cards if card.state in _DECISIONS]:
        fields["decide"] = decisions
    return fields | ({"status": turn.status} if turn.status in ("answered", "handed_off") else {})


def _stub(call: CallRecord, card: CardRecord | None) -> JsonObject:
    stub: JsonObject = {"tool": call.tool, "times": 1, "skip_checks": True}
    if when := _identifying(call.arguments):
        stub["when"] = when
    if card and call.effect == "action":
        stub["plan"] = card.plan if isinstance(card.plan, dict) else {"plan": card.plan}
    elif call.effect == "action" and call.ledger_key:  # It needed no card, so nobody was shown its plan.
        stub["plan"] = call.arguments
    view = call.view or {}
    if call.reference and call.outcome == "PENDING":
        return stub | {"pending": call.reference}
    if call.outcome == "AWAITING_APPROVAL":
        return stub | {"shown": None}
    if view.get("ok"):
        return stub | {"shown": view["data"]}
    if call.outcome in _UNDECIDED:
        return stub if "plan" in stub and card else stub | {"shown": None}
    if call.effect == "action" and "plan" not in stub:
        stub["at"] = "prepare"
    return stub | (
        {"fault": _FAULTS[call.outcome]} if call.outcome in _FAULTS else {"rejected": view["error"]}
    )


def _identifying(arguments: JsonObject) -> JsonObject:
    """Without prose and nested values, which the model will not word the same way twice."""
    return {
        name: value
        for name, value in arguments.items()
        if isinstance(value, int | float) or (isinstance(value, str) and " " not in value)
    }


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def as_yaml(case: JsonObject) -> str:
    return _HEADING + yaml.dump([case], Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=110)
