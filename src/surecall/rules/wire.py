"""Contents as Gemini's wire JSON, the form in which the transcript is stored and sent."""

from collections.abc import Iterable, Sequence

from surecall.api.file_refs import FileRef
from surecall.base_models import JsonObject
from surecall.rules import endings, visible_files


def user_text(*texts: str) -> JsonObject:
    return {"role": "user", "parts": [{"text": text} for text in texts]}


def user_message(notes: Iterable[str], files: Sequence[FileRef], text: str) -> JsonObject:
    """Files go before the text that asks about them. Gemini refuses an empty text."""
    notes = [*notes, endings.FILES_ARE_DATA] if files else notes
    parts = [*({"text": note} for note in notes), *map(visible_files.label, files)]
    return {"role": "user", "parts": [*parts, {"text": text}] if text.strip() else parts}


def model_text(text: str) -> JsonObject:
    return {"role": "model", "parts": [{"text": text}]}


def function_responses(answers: Iterable[tuple[str | None, str, JsonObject]]) -> JsonObject:
    """The one content that answers a model turn: (call ID, name, response) for each call, in order."""
    parts = [
        {"functionResponse": ({"id": call_id} if call_id else {}) | {"name": name, "response": response}}
        for call_id, name, response in answers
    ]
    return {"role": "user", "parts": parts}


def with_note(content: JsonObject, note: str) -> JsonObject:
    """A request's last content with a word from Surecall. Anywhere earlier, it would void signatures."""
    *parts, last = content["parts"]
    if answer := last.get("functionResponse"):  # Text may not follow a function response.
        response = answer["response"]
        response = response | {"next": " ".join(filter(None, [response.get("next"), note]))}
        return content | {"parts": [*parts, last | {"functionResponse": answer | {"response": response}}]}
    return content | {"parts": [{"text": endings.from_application(note)}, *parts, last]}


def text_of(content: JsonObject) -> str:
    """What was said, without thoughts."""
    return "".join(part.get("text", "") for part in content.get("parts", ()) if not part.get("thought"))


def thoughts_of(content: JsonObject) -> str:
    """The model's summaries of its thinking, which are for staff alone."""
    return "".join(part.get("text", "") for part in content["parts"] if part.get("thought")).strip()
