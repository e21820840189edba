"""Reads that Surecall makes itself, before a conversation's first model call.

The step that schedules them adds nothing to the transcript. The next one puts their results ahead of the
user's message, as a finished exchange. So no call of the current turn lacks a thought signature, a result
never stands among the user's words, and a message that Gemini refuses can still be left out.
"""

from collections.abc import Sequence
from dataclasses import replace

from surecall.rules import endings, wire
from surecall.rules.step_draft import AnsweredCall, Draft, of_answers
from surecall.rules.step_state import StepState

_OPENING = endings.from_application("Look up what the conversation may need. The user writes next.")


def due(draft: Draft, names: Sequence[str]) -> tuple[str, ...]:
    """Those to run now. A message's own mode binds them too."""
    if draft.round or draft.state.standing.spent.rounds:
        return ()
    mode = draft.state.asked_mode
    return tuple(name for name in names if mode is None or mode.permits(name))


def scheduled(draft: Draft) -> Draft:
    (prompt,) = draft.contents
    return replace(draft, state=replace(draft.state, held_prompt=prompt), contents=())


def answered(message_id: str, round: int, before: StepState, calls: Sequence[AnsweredCall]) -> Draft:
    """They use none of the budget. One that failed is left out, and the model may make that call itself."""
    assert before.held_prompt
    good = [call for call in calls if call.result.ok]
    draft = of_answers(message_id, round, replace(before, calls=(), held_prompt=None), good)
    made = {"role": "model", "parts": [{"functionCall": {"name": it.tool, "args": {}}} for it in good]}
    lead = (wire.user_text(_OPENING), made, *draft.contents, wire.model_text(endings.FILLER)) if good else ()
    return replace(draft, contents=(before.held_prompt,), lead=lead, after_preload=before, answered=calls)
