"""What counts as a file, and what a message may hold."""

import base64
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from surecall import File
from surecall.api.errors import InvalidMessage
from surecall.api.file_refs import MAX_FILE_BYTES, MAX_FILES, MAX_NAME_CHARACTERS, MAX_TEXT_BYTES
from surecall.api.files import references
from surecall.api.messages import Message
from surecall.rules import idempotency
from surecall.rules.result import Result
from surecall.rules.step_draft import digest_of
from surecall.testing.harness import USER
from tests.helpers.sample_files import GIF, HEIC, HEIF, JPEG, WEBP, pdf, png, wav


@pytest.mark.parametrize(
    ("data", "kind"),
    [
        (png(), "image/png"),
        (JPEG, "image/jpeg"),
        (WEBP, "image/webp"),
        (HEIC, "image/heic"),
        (HEIF, "image/heif"),
        (pdf(), "application/pdf"),
        (b"\xef\xbb\xbf\r\n" + pdf(), "application/pdf"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_content_decides_the_kind(data, kind):
    clean = File(data, "scan.txt").ref
    assert (clean.media_type, clean.size) == (kind, len(data))
    assert File(bytearray(data), "scan.txt").ref == clean


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (GIF, "is a GIF image. Send it as PNG"),
        (b'\xef\xbb\xbf <?xml version="1.0"?><svg/>', "SVG"),
        (b"<html>%PDF-1.4", "web page"),
        (b"PK\x03\x04word/%PDF-1.4", "Office document"),
        (b"\0\0\0\x1cftypmif1\0\0\0\0mif1avifmiaf", "AVIF"),
        (b"\0\0\0\x14ftypqt  ", "video"),
        (base64.b64encode(png()), "base64 text"),
        (b"data:image/png;base64,iVBOR", "base64 text"),
        (b"Dear support,", "of no kind that the model reads.*ends in .txt or .csv"),
        ("photo.png", "given as str.*from_path"),
        (None, "given as NoneType"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_can_be_made_and_cannot_be_sent(data, cause):
    file = File(data, "a.png")
    with pytest.raises(InvalidMessage, match=f'"a.png".*{cause}'):
        references([file])


def test_a_path_is_read_no_further_than_the_limit(tmp_path):
    path = tmp_path / "scan.JPG"
    path.write_bytes(png())
    assert File.from_path(path).ref == File.from_path(str(path)).ref == File(png(), "scan.JPG").ref
    with path.open("ab") as grown:
        grown.truncate(MAX_FILE_BYTES)
        assert File.from_path(path).problem is None
        grown.truncate(100 * MAX_FILE_BYTES)
    assert "limit of 14 MB" in File.from_path(path).problem
    assert len(File.from_path(path).data) == MAX_FILE_BYTES + 1
    assert "No such file" in File.from_path(tmp_path / "missing.png").problem
    assert "directory" in File.from_path(tmp_path).problem


@given(st.text(st.characters(), max_size=300))
def test_a_name_is_one_short_line_without_folders(name):
    file = File(JPEG, name)
    assert 0 < len(file.ref.name) <= MAX_NAME_CHARACTERS
    assert file.name.replace("\u200c", "").replace("\u200d", "").isprintable()
    assert not {"/", "\\"} & set(file.name)
    assert File(JPEG, file.name).ref == file.ref


def test_a_name_keeps_its_words_and_loses_its_secrets():
    names = [None, "C:\\fakepath\\收据 1.png", "4111111111111111.png", "x" * 300 + ".png"]
    assert [File(JPEG, name).name[-14:] for name in names] == [
        "file.jpg",
        "收据 1.png",
        "****1111.png",
        "x...xxxxxx.png",
    ]


def message(text="", files=(), **more):
    return Message(principal=USER, message_id="m1", text=text, files=files, **more)


def test_a_message_has_limits():
    many = references([File(JPEG, str(number)) for number in range(MAX_FILES + 1)])
    assert len(message(files=many[:-1]).files) == MAX_FILES
    halves = [ref.model_copy(update={"size": MAX_FILE_BYTES // 2 + 1}) for ref in many[:2]]
    for more, cause in [
        ({"files": many}, "21 files, and the limit is 20"),
        ({"files": halves}, "the limit is 14,000,000"),
        ({"files": many[:1], "kind": "reply", "author": "s1"}, "cannot have files"),
        ({"files": [many[0].model_dump() | {"data": "AAAA"}]}, "Extra inputs"),
    ]:
        with pytest.raises(ValidationError, match=cause):
            message(**more)
    assert len(references([File(JPEG), File(JPEG)])) == 1
    for wrong in (File(JPEG), [JPEG], "photo.png"):
        with pytest.raises(InvalidMessage, match="list of File"):
            references(wrong)


def test_without_files_the_json_and_the_digest_are_as_in_the_first_release():
    assert json.loads(message("Hi").model_dump_json()) == {
        "principal": {"tenant": "acme", "user": "u1"},
        "message_id": "m1",
        "text": "Hi",
    }
    assert digest_of(message("Hi")) == idempotency.fingerprint("user", "Hi")
    assert Result(ok=True).model_dump_json() == '{"ok":true}'


SOUNDS = {
    "audio/wav": wav(),
    "audio/mpeg": b"ID3\x04\0\0\0\0\0\0\xff\xfb\x90\x64",
    "audio/aac": b"\xff\xf1\x50\x80\x01\xbf\xfc\x21\x00\x49\x90\x02\x19",
    "audio/m4a": b"\0\0\0\x1cftypM4A \0\0\0\0",
    "audio/aiff": b"FORM\0\0\0\x2eAIFFCOMM",
    "audio/flac": b"fLaC\0\0\0\x22",
    "audio/ogg": b"OggS\0\x02" + bytes(20) + b"\x01\x13OpusHead",
    "audio/webm": b"\x1a\x45\xdf\xa3\x9f\x42\x82\x84webm\x86\x86A_OPUS",
}


def test_sound_is_told_from_video():
    assert [File(data, "voice.txt").ref.media_type for data in SOUNDS.values()] == list(SOUNDS)
    recorded = b"\0\0\0\x18ftypmp42\0\0\0\0"
    assert File(recorded, "Voice.M4A").media_type == "audio/m4a"
    videos = [recorded, SOUNDS["audio/webm"] + b"\x86\x85V_VP9", b"OggS\0\x02" + bytes(22) + b"\x80theora"]
    assert all("is a video" in File(data, "clip").problem for data in videos)


ROWS = "order;customer;amount\r\nA-1;Zoë Müller;£1.234,50\r\n"


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        (ROWS.encode(), None),
        (ROWS.encode("utf-8-sig"), "cp1252"),
        (ROWS.encode("utf-16"), None),
        (f"\ufeff{ROWS}".encode("utf-16-be"), None),
        (ROWS.encode("cp1252"), "windows-1252"),
    ],
)
def test_text_reaches_the_model_as_it_was_written(data, encoding):
    file = File(data, "Orders.CSV", encoding=encoding)
    assert (file.ref.media_type, file.data.decode()) == ("text/csv", ROWS)
    assert File(file.data, file.name).ref == file.ref


@pytest.mark.parametrize("start", ["ID3,name", "<html>", "see %PDF-1.4", "/9j/", "BM,12", "abcdftyp", "OggS"])
def test_text_may_begin_like_another_kind(start):
    assert File(f"{start}\n".encode(), "a.txt").ref.media_type == "text/plain"


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        (
            ROWS.encode("cp1252"),
            None,
            'is not UTF-8 text in line 2. .*another encoding.*Save As.*"CSV UTF-8"',
        ),
        ("ярлык;цена".encode("cp1251"), None, "is not UTF-8 text in line 1"),
        ("явка;дата".encode("cp1251"), None, "is not UTF-8 text in line 1"),
        (b"a-b", "punycode", "encoding that is not known"),
        (rb"C:\new", "unicode_escape", "encoding that is not known"),
        ("a,b".encode("utf-16-le"), None, "NUL"),
        (b"a,b", "rot13", "encoding that is not known"),
        (b"\xef\xbb\xbf \r\n", None, "is empty"),
        (b"a" * (MAX_TEXT_BYTES + 1), None, "limit of 500 kB"),
        (b"PK\x03\x04xl/", None, "Office document"),
    ],
    ids=range(10),
)
def test_text_that_could_be_misread_is_refused(data, encoding, cause):
    with pytest.raises(InvalidMessage, match=cause):
        references([File(data, "a.csv", encoding=encoding)])


def test_text_loses_its_secrets_and_counts_against_its_own_limit():
    assert File(b"name,card\nAnn,4111 1111 1111 1111\n", "a.csv").data == b"name,card\nAnn,****1111\n"
    halves = references([File(b"a " * (MAX_TEXT_BYTES // 4 + 1), name) for name in ("a.txt", "b.txt")])
    with pytest.raises(ValidationError, match="of text files, and the limit is 500,000"):
        message(files=halves)
