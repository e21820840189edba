"""What becomes of an answer's Markdown."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surecall.server.markdown import MAX_CHARACTERS, parse
from tests.helpers.http_api import problem


def outline(nodes):
    return "".join(
        it
        if isinstance(it, str)
        else f"{it.tag}{it.href or it.start or it.align or ''}({outline(it.children)})"
        for it in nodes
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**A** _b_ ~~c~~ `*d*`\nNot done: Refund.", "p(strong(A) em(b) s(c) code(*d*)\nNot done: Refund.)"),
        ("## Orders\n3. a\n   - b", "heading(Orders)ol3(li(p(a)ul(li(p(b)))))"),
        ("|a|\n|-:|\n|1|", "table(thead(tr(thright(a)))tbody(tr(tdright(1))))"),
        ("```py\n<b>\n```", "pre(<b>)"),
        ("<b>x</b><!-- y -->", "p(<b>x</b><!-- y -->)"),
        ("[Pay](https://a.example/x)", "p(ahttps://a.example/x(Pay))"),
        ("![Logo](https://a.example/x.png)", "p(ahttps://a.example/x.png(Logo))"),
        ("[a](javascript:x) [b](#/inbox) [c](//d)", "p([a](javascript:x) [b](#/inbox) [c](//d))"),
        ("[hidden]: https://a.example", "p([hidden]: https://a.example)"),
        (
            "ORD_1 and ORD_2, ****4242, **u***@a.example**",
            "p(ORD_1 and ORD_2, ****4242, strong(u***@a.example))",
        ),
        (">" * 30 + " deep", f"p({'>' * 30} deep)"),
    ],
)
def test_markdown_becomes_harmless_elements(text, expected):
    assert outline(parse(text)) == expected


def test_short_rows_are_not_filled_up_into_a_huge_table():
    text = "|a" * 200 + "\n" + "|-" * 200 + "\nb" * 200
    assert outline(parse(text)) == f"p({text})"


PIECES = [*"*_`[]()<>!#-|\\\n ", "```", "\n\n", "> ", "    ", "1. ", "https://a", "<!--", "]: ", "a|b\n-|-\n"]


@given(st.lists(st.sampled_from(PIECES), max_size=40))
def test_nothing_that_a_model_writes_hides_the_line_that_surecall_adds(pieces):
    assert "Not done: Refund 10." in outline(parse(f"{''.join(pieces)}\nNot done: Refund 10."))


async def test_the_route_parses_several_texts_up_to_a_limit(api):
    parsed = await api.http.post("/v1/markdown", json={"texts": ["a", ""]})
    assert parsed.json() == {"trees": [[{"tag": "p", "children": ["a"]}], []]}
    too_much = await api.http.post("/v1/markdown", json={"texts": ["a" * MAX_CHARACTERS, "b"]})
    assert problem(too_much) == (422, "invalid_request")
