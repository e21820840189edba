import base64
from typing import TypedDict

import pytest
from mcp.types import CallToolResult

from surecall.api.files import File
from surecall.mcp.results import error_text, value_of
from surecall.tools.results import Shaper
from tests.helpers.sample_files import png

PICTURE = {"type": "image", "data": base64.b64encode(png()).decode(), "mimeType": "image/png"}


def text(words):
    return {"type": "text", "text": words}


def value(*content, **more):
    return value_of(CallToolResult.model_validate({"content": content, **more}))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ([], None),
        ([text("Paid.")], "Paid."),
        ([text("12.50")], "12.50"),
        ([text('{"id": 9007199254740993}')], {"id": 9007199254740993}),
        ([text("[19.90, 0.123456789012345678]")], [19.9, "0.123456789012345678"]),
        ([text("[" * 100_000)], "[" * 100_000),
        ([text("One"), text('["two"]')], ["One", ["two"]]),
        ([{"type": "resource", "resource": {"uri": "a:b", "text": "Hi"}}], {"uri": "a:b", "content": "Hi"}),
        ([{"type": "resource_link", "uri": "a:b", "name": "b"}], {"uri": "a:b", "name": "b"}),
        ([PICTURE | {"type": "audio"}], {"error": "Content of the type audio cannot be shown."}),
        ([text("Here."), PICTURE], {"result": "Here.", "files": [File(png())]}),
    ],
    ids=range(11),
)
def test_content_becomes_a_value(content, expected):
    assert value(*content) == expected


@pytest.mark.parametrize(
    ("texts", "structured"),
    [
        (['{\n  "total": 4.10\n}', " "], {"total": 4.1}),
        (["Paid."], {"result": "Paid."}),
        (["4"], {"result": 4}),
        (['{"id": 1}', "two"], {"result": [{"id": 1}, "two"]}),
    ],
)
def test_text_that_repeats_structured_content_is_left_out(texts, structured):
    assert value(*map(text, texts), structuredContent=structured) == structured


def test_other_text_stands_beside_it_and_views_still_fit():
    class Total(TypedDict):
        total: int

    found = value(text('{"total": 4}'), text("Only 4 of 9 were read."), structuredContent={"total": 4})
    assert found == {"total": 4, "text": "Only 4 of 9 were read."}
    assert Shaper(None, Total).display(found) == {"total": 4}
    assert value(text('{"rows": [1]}'), structuredContent={}) == {"text": {"rows": [1]}}
    assert value(text("a"), text("b"), structuredContent={"text": 1}) == {"text": 1, "_text": ["a", "b"]}


def test_structured_content_does_not_repeat_a_file():
    assert value(PICTURE, structuredContent={"pictures": [PICTURE["data"]]}) == {
        "result": {"pictures": ["[in files]"]},
        "files": [File(png())],
    }


def test_an_error_that_has_only_structured_content_keeps_its_reason():
    result = CallToolResult(content=[], structured_content={"code": "CLOSED"}, is_error=True)
    assert error_text(result) == '{"code": "CLOSED"}'


def test_an_error_keeps_both_its_text_and_its_structured_content():
    said = [{"type": "text", "text": it} for it in ("Failed", '{"code":"CLOSED"}')]
    result = CallToolResult(content=said, structured_content={"code": "CLOSED"}, is_error=True)
    assert error_text(result) == 'Failed\n{"code": "CLOSED"}'


def test_a_damaged_file_does_not_fail_the_call():
    (file,) = value(PICTURE | {"data": "é"})["files"]
    assert file.problem
