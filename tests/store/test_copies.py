from hypothesis import given
from hypothesis import strategies as st
from pydantic_core import to_json

from surecall import Agent, anyone
from surecall.rules.result import Result
from surecall.store import duplicate_fields
from surecall.store.sealed import Exact, WriteResult
from surecall.testing import call
from tests.helpers.database import events, everything_in

# Few values, so that two of them are often equal, or equal only in Python's eyes.
VALUES = st.recursive(
    st.sampled_from([None, 0, 1, 1.0, True, "", "$same"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "$same"]), inner),
    max_leaves=3,
)


@given(VALUES, VALUES, VALUES, st.booleans())
def test_a_record_comes_back_exactly(data, raw, exact, is_same):
    raw, exact = (data, data) if is_same else (raw, exact)
    record = WriteResult(result=Result(ok=True, data=data), raw=raw, exact=Exact(value=exact))
    assert to_json(duplicate_fields.loads(WriteResult, duplicate_fields.dumps(record))) == to_json(record)


async def test_no_stored_value_holds_a_receipt_twice(surecall):
    agent = Agent("support", instructions="Help.", authorize=anyone)

    @agent.write()
    async def pay(invoice: str) -> dict[str, str]:
        """Pay an invoice."""
        return {"reference": "the-receipt"}

    surecall.gemini.script(call("pay", invoice="1"), "Done.")
    async with surecall.worker(agent):
        await surecall.chat(agent).send("Pay it")
    # The ledger, the call, the step's state and contents, and the journal's write, call and turn.
    assert everything_in(surecall.database).count("the-receipt") == 7
    assert to_json(await events(surecall.client.records)).count(b"the-receipt") == 4
