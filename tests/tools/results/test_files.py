"""Files inside results."""

from dataclasses import dataclass
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from surecall import Agent, DefinitionError, File, Hidden, Masked
from surecall.api.file_refs import MAX_FILE_BYTES, MAX_FILES
from surecall.tools.results import Shaper
from surecall.tools.results.json_walk import encode
from tests.activities.files.depot import CONTRACT, PHOTO, SECRET, Parcel
from tests.helpers.sample_files import GIF, HEIC, JPEG


@dataclass
class Guarded:
    shown: object
    hidden: Annotated[File, Hidden] = SECRET
    masked: Annotated[File, Masked] = SECRET
    password: File = SECRET


class Brief(BaseModel):
    parcel_id: str


class Nosy(BaseModel):
    passport: File


def shaped(value, annotation=None, view=None):
    return Shaper(annotation, view).shape(value, "seed")


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (None, PHOTO),
        (File, PHOTO),
        (File | None, PHOTO),
        (str | File, PHOTO),
        (dict[str, File], {"a": PHOTO}),
    ],
)
def test_a_file_leaves_its_reference(annotation, value):
    result = shaped(value, annotation)
    assert result.files == (PHOTO,)
    assert result.raw == result.data and result.data.get("a", result.data) == PHOTO.ref.model_dump()


@given(
    st.recursive(
        st.sampled_from([PHOTO, CONTRACT, 1, "text"]),
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.dictionaries(st.sampled_from("abc"), inner)
            | st.builds(Guarded, inner)
        ),
        max_leaves=8,
    )
)
def test_exactly_the_files_that_the_model_is_told_of_are_attached(value):
    result = shaped(value)
    told = encode(result.data)
    assert set(result.files) == {it for it in (PHOTO, CONTRACT) if it.ref.id.encode() in told}
    assert {it for it in (PHOTO, CONTRACT) if repr(it) in repr(value)} == set(result.files)
    assert SECRET.ref.id.encode() not in told


def test_a_view_hides_files_and_uncovers_none():
    parcel = Parcel(parcel_id="P1", photos=[PHOTO], passport=SECRET)
    assert shaped(parcel, Parcel).files == (PHOTO,)
    assert shaped(parcel, Parcel).raw["passport"] == SECRET.ref.model_dump()
    assert [shaped(parcel, Parcel, view).files for view in (Brief, Nosy)] == [(), ()]
    assert shaped(parcel, Parcel, lambda parcel: [CONTRACT]).files == (CONTRACT,)


def test_data_that_looks_like_a_reference_attaches_nothing():
    assert shaped({"photo": PHOTO.ref.model_dump()}).files == ()
    assert shaped(PHOTO.ref.model_dump(), File).files == ()


def test_a_bad_file_leaves_an_error_and_the_rest_stays():
    huge = File(JPEG + bytes(MAX_FILE_BYTES - 100), "huge.jpg")
    result = shaped([File(GIF), File(HEIC), File(b""), PHOTO, huge, 7])
    assert (result.problem, result.files, result.data[-1]) == (None, (PHOTO,), 7)
    errors = [item["error"] for item in result.data[:-1] if "error" in item]
    assert errors == list(result.file_problems)
    for error, cause in zip(errors, ["GIF", "HEIC", "empty", "limit is 14,000,000"], strict=True):
        assert cause in error


def test_files_past_the_count_are_left_out():
    result = shaped([File(JPEG, f"p{number}") for number in range(60)])
    assert [file.name for file in result.files] == [f"p{number}" for number in range(MAX_FILES)]
    assert "the limit is 20" in result.data["items"][MAX_FILES]["error"]


def test_the_model_cannot_be_asked_for_a_file():
    with pytest.raises(DefinitionError):

        @Agent("depot", instructions="Help.", authorize=lambda ctx: True).read
        async def inspect(photo: File) -> str:
            """Inspect a photo."""
