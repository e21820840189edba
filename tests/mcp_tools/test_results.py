import base64

import pytest
from mcp.types import CallToolResult

from surecall.core.attachments import File
from surecall.tools.mcp.results import error_text, value_of
from tests.files.samples import png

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


def test_structured_content_replaces_text_and_does_not_repeat_a_file():
    assert value(text("total: 4"), structuredContent={"total": 4}) == {"total": 4}
    assert value(PICTURE, structuredContent={"pictures": [PICTURE["data"]]}) == {
        "result": {"pictures": ["[in files]"]},
        "files": [File(png())],
    }


def test_an_error_that_has_only_structured_content_keeps_its_reason():
    result = CallToolResult(content=[], structured_content={"code": "CLOSED"}, is_error=True)
    assert error_text(result) == '{"code": "CLOSED"}'


def test_a_damaged_file_does_not_fail_the_call():
    (file,) = value(PICTURE | {"data": "é"})["files"]
    assert file.problem
