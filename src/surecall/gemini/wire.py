"""Contents as Gemini's wire JSON, the form in which the transcript is stored and sent."""

from collections.abc import Iterable

from surecall.core.model import JsonObject


def user_text(*texts: str) -> JsonObject:
    return {"role": "user", "parts": [{"text": text} for text in texts]}


def model_text(text: str) -> JsonObject:
    return {"role": "model", "parts": [{"text": text}]}


def function_responses(answers: Iterable[tuple[str | None, str, JsonObject]]) -> JsonObject:
    """The one content that answers a model turn: (call ID, name, response) for each call, in order."""
    parts = [
        {"functionResponse": ({"id": call_id} if call_id else {}) | {"name": name, "response": response}}
        for call_id, name, response in answers
    ]
    return {"role": "user", "parts": parts}


def text_of(content: JsonObject) -> str:
    """What was said, without thoughts."""
    return "".join(part.get("text", "") for part in content.get("parts", ()) if not part.get("thought"))
