import json
from typing import Annotated

from pydantic import BaseModel

from surecall import Masked, Plain
from surecall.redaction.scrub import REDACTED
from surecall.rules.result import Result
from surecall.tools.plans import Planner
from surecall.tools.results import Shaper

TOKEN = "q_8f7a6b5c4d"


class Quote(BaseModel):
    quote_token: Annotated[str, Plain] | None = TOKEN
    pin: Annotated[int, Plain] = 560001
    access_token: str = TOKEN
    both: Annotated[str, Plain, Masked] = TOKEN


SHOWN = {"quote_token": TOKEN, "pin": 560001, "access_token": REDACTED, "both": "****5c4d"}


def test_only_the_marked_field_escapes_scrubbing():
    for annotation in (list[Quote], None):
        shaped = Shaper(annotation).shape([Quote()] * 51, "seed")
        assert shaped.data["items"][0] == SHOWN
        assert [page["items"] for page in shaped.pages.values()] == [[SHOWN]]
        assert shaped.raw[0]["quote_token"] == REDACTED
        stored = Result(ok=True, data=shaped.data).model_dump_json()
        assert json.loads(stored)["data"]["items"][0] == SHOWN


def test_an_object_inside_a_marked_field_is_still_scrubbed():
    assert Shaper(Annotated[dict, Plain]).display({"password": "x"}) == {"password": REDACTED}


async def test_a_card_shows_the_marked_field():
    plan = await Planner("Book", Quote, {}, "Book {quote_token}, not {access_token}?").keep(
        Quote(access_token="a_1b2c3d4e5f")
    )
    assert plan.shown == SHOWN
    assert plan.summary == f"Book {TOKEN}, not {REDACTED}?"
