import codecs
import json

from hypothesis import given
from hypothesis import strategies as st

from surecall.mcp import lines

LONG = {"content": "x" * 900, "inner": {"id": 1}}
SMALL = {"jsonrpc": "2.0", "id": 2, "result": {"text": "Café\u2028退款"}}
WRITTEN = [
    "Listening…",
    {"level": 30, "msg": "Ready"},
    {"jsonrpc": "2.0", "id": 7, "result": LONG},
    SMALL,
    {"result": LONG, "jsonrpc": "2.0", "id": 8},
    {"jsonrpc": "2.0", "method": "notifications/message", "params": LONG},
]


@given(st.integers(1, 4_000), st.sampled_from(["\n", "\r\n"]))
def test_however_the_bytes_arrive_messages_pass_and_a_long_answer_fails_its_own_call(size, ending):
    data = "".join(json.dumps(it, ensure_ascii=False) + ending for it in WRITTEN).encode()
    printed = []
    sorter = codecs.getincrementaldecoder(lines.encoding(500, printed.append))("replace")
    passed = "".join(sorter.decode(data[at : at + size]) for at in range(0, len(data), size))

    first, small, last = map(json.loads, passed.split("\n")[:-1])
    assert (first["id"], small, last["id"]) == (7, SMALL, 8)
    assert first["error"]["message"] == "its answer is over the limit of 500 bytes"
    assert list(map(json.loads, printed[:2])) == WRITTEN[:2]
    assert [line.endswith("was dropped)") for line in printed] == [False, False, True]
