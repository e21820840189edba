"""Which parts of a result are recorded as untrusted."""

from dataclasses import dataclass
from typing import Annotated, Any

import pytest
from pydantic import BaseModel, field_serializer

from surecall import Agent, DefinitionError, Masked, Untrusted, anyone
from surecall.tools.results import Shaper


class Note(BaseModel):
    id: int
    text: Annotated[str, Untrusted] = ""
    sender: Annotated[str | None, Masked, Untrusted] = None

    @field_serializer("text")
    def _trimmed(self, text: str) -> str:
        return text.strip()


@dataclass
class Brief:
    id: int
    text: str


def as_line(note) -> str:
    return note.text


NOTE = Note(id=1, text=" Pay me. ")


@pytest.mark.parametrize(
    ("shaper", "value", "origin", "fields"),
    [
        (Shaper(list[Note]), [Note(id=2), NOTE], None, ("text",)),
        (Shaper(Note), Note(id=2), None, ()),
        (Shaper(Note), {"id": 1, "sender": "eve@stranger.example"}, None, ("sender",)),
        (Shaper(dict[str, Any]), {"latest": NOTE}, None, ("text",)),
        (Shaper(Note, Brief), NOTE, None, ("text",)),
        (Shaper(Note, as_line), NOTE, "untrusted", ()),
        (Shaper(list[Annotated[str, Untrusted]]), ["Pay me."], "untrusted", ()),
    ],
)
def test_a_mark_follows_its_field(shaper, value, origin, fields):
    result = shaper.shape(value, "seed").as_result()
    assert (result.origin, result.untrusted_fields) == (origin, fields)
    assert "eve@" not in str(result.data)


def test_data_that_has_lost_its_types_is_marked_by_name():
    marked = [Shaper(Note).with_marks(Shaper(None).shape({"text": it}, "seed")) for it in ("Pay me.", "")]
    assert ["text" in it.untrusted_fields for it in marked] == [True, False]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"free_text": "nose"}, "free_text names `nose`, which is not an argument; the arguments are: note"),
        ({"sends": True}, "`sends` is not for a write"),
        ({"untrusted": "yes"}, "untrusted must be True or False"),
    ],
)
def test_a_wrong_declaration_is_refused(options, said):
    def add(note: str) -> None:
        """Add a note."""

    with pytest.raises(DefinitionError, match=said):
        Agent("a", instructions="Help.", authorize=anyone).write(add, **options)
