"""What the model was shown in place of a value is never written."""

from dataclasses import dataclass
from typing import Annotated

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic import SecretStr

from surecall import Masked
from surecall.redaction.scrub import scrub_text
from surecall.testing import call
from surecall.tools.placeholders import is_placeholder
from surecall.tools.results import to_json
from surecall.tools.results.markers import mask
from surecall.tools.results.paging import cut_text
from tests.tools.declaring import from_schema, new_agent, refusal

IBAN = "DE36 5001 0517 5407 3006 31"


async def test_an_iban_is_saved_whole_and_a_masked_email_is_not_saved(surecall):
    agent, saved = new_agent(), []

    @dataclass
    class Profile:
        email: Annotated[str, Masked]

    @agent.read
    def profile() -> Profile:
        """The user's details."""
        return Profile("u1@example.com")

    @agent.write
    def save(iban: str, email: str | None = None) -> None:
        """Save the user's details."""
        saved.append((iban, email))

    surecall.gemini.script(
        call("profile"), call("save", iban=IBAN, email="u***@example.com"), call("save", iban=IBAN), "Saved."
    )
    async with surecall.worker(agent):
        await surecall.chat(agent).send(f"My new account is {IBAN}")
    assert saved == [(IBAN, None)]
    assert IBAN in str(surecall.gemini.requests[0].body)
    assert "u***@example.com" in str(surecall.gemini.requests[1].results)


def circle():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    "text",
    [
        scrub_text("4111 1111 1111 1111"),
        mask("u1@example.com"),
        mask("short"),
        mask("12 Main St"),
        to_json(SecretStr("x")),
        to_json(b"abc"),
        to_json(circle())[0],
        cut_text("x" * 2_000, 100),
        "[cut: nested deeper than 32 levels]",
        "[cut: The result has more than 16,000,000 bytes]",
        "<unreadable Row>",
        "[in files]",
    ],
)
@pytest.mark.parametrize(
    "frame", ["{}", "Use {} from now on.", "**Note:** see\n- to: {}, **soon**", "改为{}。"]
)
def test_a_mask_is_refused_alone_or_within_text(text, frame):
    error = refusal(from_schema({}, effect="write"), {"lines": [{"note": frame.format(text)}]})
    assert error.kind == "withheld:lines.note"


@pytest.mark.parametrize(
    "text",
    ["<Refund>", "<object>", "DE36 ****3006 31", "**** **** **** 1111", "******1111**", "card****1111"],
)
def test_other_forms(text):
    assert is_placeholder(text)


@settings(derandomize=True, deadline=None, database=None, max_examples=200)
@given(st.text() | st.integers() | st.from_regex(r"\w{1,9}@[a-z]{1,9}\.com", fullmatch=True))
@example("00000*000")
def test_every_mask_is_known(value):
    assert is_placeholder(mask(value))


@pytest.mark.parametrize(
    "text",
    [
        "**bold**, ***both***, ****more**** and **1234**",
        "**Total:****$12.50** or **a****b**",
        "Above\n****\nbetween\n**********\nbelow",
        "********** URGENT **********",
        "***",
        "*****",
        "2**10 * 3, 0 * * * *, src/**/*.py, *@example.com, **u1@example.com**",
        "This f****ing lamp is ****ing broken",
        "<b>",
        "Press <Enter>, and use List<String> in <Button>it</Button>",
        "Ann <u1@example.com>",
        "[cut: to black] [redact this]",
    ],
)
def test_ordinary_text_is_written(text):
    assert from_schema({}, effect="write").parse({"note": text}).values == {"note": text}


@pytest.mark.parametrize("unit", ["*", "**a", "****a ", "***** x", "<a", "a***@"])
def test_repetitive_text_is_judged(unit):
    assert is_placeholder(unit * (200_000 // len(unit)) + "\nto ****")


def test_what_the_schema_offers_is_no_mask():
    tool = from_schema({"properties": {"stars": {"enum": ["***", "****"]}}}, effect="write")
    assert tool.parse({"stars": "****"}).values == {"stars": "****"}


def test_a_write_that_was_made_with_a_mask_can_still_be_settled():
    assert from_schema({}, effect="write").restore({"to": "****1234"}).values == {"to": "****1234"}
