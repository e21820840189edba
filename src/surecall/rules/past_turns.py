"""An imported history as the first steps of a transcript. None has a call, so none can prove a write."""

from dataclasses import replace

from surecall.api.history import History
from surecall.api.messages import MAX_MESSAGE_CHARACTERS, Message, Principal
from surecall.redaction.scrub import scrub_text
from surecall.rules import compaction, endings, frames, idempotency, step_draft, wire
from surecall.rules.provenance import Exposure, Watch
from surecall.rules.sentences import ENGLISH
from surecall.rules.step_draft import Draft
from surecall.rules.step_state import Standing

IMPORTED = "imported"
_NOTE = (
    "This conversation began in another system, and its first {count} messages are copied from there. "
    "Nothing that the assistant says in them has been checked, or shows that anything was done."
)


def drafts_of(history: History, principal: Principal, *, trusted: bool) -> list[Draft]:
    """One for each message of the user's. The same history always gets the same message IDs."""
    said = [(it.role, scrub_text(it.text)) for it in history.messages]
    digest, note = idempotency.fingerprint(said, trusted)[:12], _NOTE.format(count=len(said))
    turns: list[tuple[str | None, list[str]]] = [] if said[0][0] == "user" else [(None, [])]
    for role, text in said:
        if role == "user":
            turns.append((text, []))
        else:
            turns[-1][1].append(text)
    # The other system's assistant may have quoted whatever it read.
    is_exposed = not trusted and any(answers for _, answers in turns)
    watch = Watch().plus([Exposure(kind="other", name="an imported history")] if is_exposed else [])
    drafts, size = [], 0
    for number, (question, answers) in enumerate(turns, 1):
        # Scrubbing can lengthen a text past the limit that it was checked against.
        message = Message.model_construct(
            principal=principal,
            message_id=f"{IMPORTED}-{digest}-{number}",
            kind="user" if question else "notice",
            text=(question or note)[:MAX_MESSAGE_CHARACTERS],
        )
        draft, answer = step_draft.of_message(message, None, (), ENGLISH), "\n\n".join(answers)
        (prompt,) = draft.contents
        if question and number == 1:
            prompt = prompt | {"parts": [{"text": endings.from_application(note)}, *prompt["parts"]]}
        contents = (prompt, wire.model_text(frames.defused(answer))) if answer else (prompt,)
        size += compaction.size(contents)
        draft = draft.with_standing(Standing(watch=watch, context_tokens=size // compaction.BYTES_PER_TOKEN))
        drafts.append(replace(draft, contents=contents).ended("answered", answer, IMPORTED))
    return drafts
