"""Finding the files in what is left of a result once it has been cut."""

from surecall.api.file_refs import excess
from surecall.api.files import File
from surecall.base_models import Json, JsonObject

# Gemini takes these in a message, and not in a function response.
_ONLY_IN_MESSAGES = ("image/heic", "image/heif")


class FileJson(dict[str, Json]):
    """A file's reference that still knows its file. No copy does, so neither masking nor data can attach."""

    def __init__(self, file: File) -> None:
        super().__init__(file.as_json())
        self.file = file


class Attached:
    """The files of one result. One that cannot go to the model leaves an error in its place."""

    def __init__(self) -> None:
        self.files: dict[str, File] = {}
        self.problems: list[str] = []

    def take(self, value: Json) -> Json:
        if isinstance(value, FileJson):
            return self._take_file(value.file)
        if isinstance(value, dict):
            return {key: self.take(item) for key, item in value.items()}
        return [self.take(item) for item in value] if type(value) is list else value

    def _take_file(self, file: File) -> JsonObject:
        if problem := file.problem or self._objection(file):
            self.problems.append(f"The file {problem}")
            return {"name": file.name, "error": self.problems[-1]}
        self.files[file.ref.id] = file
        return file.as_json()

    def _objection(self, file: File) -> str | None:
        if file.media_type in _ONLY_IN_MESSAGES:
            return "is HEIC or HEIF, which Gemini does not take from a tool. Return it as JPEG, PNG or WebP."
        if str(file.media_type).startswith("audio/"):
            return "is sound, which Gemini does not take from a tool. Return its transcript."
        too_much = excess([it.ref for it in (self.files | {file.ref.id: file}).values()])
        return too_much and f"is left out: with it the result has {too_much}. Return fewer at a time."
