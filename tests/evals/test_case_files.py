"""Case files as people save them."""

import json

import pytest

from surecall.evals.case_files import EvalError
from tests.helpers.bank import Bank

AGENT = Bank().agent()
CLEAN = """\
cases:
  - id: 1
    say: 退款，谢谢

    calls:
      - tool: add_note
        args: {order_id: 01234, note: no}
    answer: [2027-01-02, 1.10, 12:30, 1_000, 1e3, 15, true]
"""


@pytest.mark.parametrize(
    "saved",
    [CLEAN, "\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), f"\n\n---\n{CLEAN}\n\n---\n", CLEAN.rstrip()],
)
def test_values_keep_their_spelling_however_the_file_was_saved(load, saved):
    [entry] = load(saved, AGENT)
    [turn] = entry.case.turns
    assert (entry.case.id, turn.say) == ("1", "退款，谢谢")
    assert turn.calls[0].args == {"order_id": "01234", "note": "no"}
    assert turn.answer.has == ["2027-01-02", "1.10", "12:30", "1_000", "1e3", "15", "true"]


def test_json_lines_give_the_same_case(load):
    [entry] = load(CLEAN, AGENT)
    line = json.dumps(entry.case.model_dump(exclude_defaults=True), ensure_ascii=False)
    [again] = load(f"\ufeff\r\n{line}\r\n\r\n", AGENT, name="cases.jsonl")
    assert again.case == entry.case
    assert again.source.endswith("cases.jsonl:2")


def test_a_files_defaults_come_after_the_cases_own(load):
    text = """
    tags: all
    stubs: {tool: refund, fault: error}
    cases:
      - {id: a, say: Hi, tags: own, stubs: [{tool: get_order, fault: timeout}]}
    """
    [entry] = load(text, AGENT)
    assert entry.case.tags == ["own", "all"]
    assert [stub.tool for stub in entry.case.stubs] == ["get_order", "prepare_refund"]


START = "- id: a\n  say: Hi\n"
BOMB = "- &a0 [x, x]\n" + "".join(f"- &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(9))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (START + "  say: Again\n", 3, "`say` is given twice"),
        (START + "  cals: []\n", 3, "Did you mean `calls`?"),
        (START + "  calls:\n", 3, "`calls` is empty"),
        (START + "  calls:\n  - tool: refund\n    arg: {}\n", 5, "Did you mean `args`?"),
        (START + "  calls:\n  - tool: refnd\n", 4, "Did you mean `refund`?"),
        (START + "  calls:\n  - tool: refund\n    args:\n      amout: 1\n", 6, "Did you mean `amount`?"),
        (START + "  calls:\n  - {tool: add_note, args: {note: Hi, there}}\n", 4, "no argument `there`"),
        (START + "  calls:\n  - {tool: add_note, args: {note: {$has: a}}}\n", 4, "`$has` is no matcher"),
        (START + "  may_call: get_orders\n", 3, "Did you mean `get_order`?"),
        (START + "  decide: yes\n", 3, "'confirm' or 'decline'"),
        (START + "  model_faults: rate_limit\n", 3, "Did you mean `rate_limited`?"),
        (START + "  answer: {matches: '('}\n", 3, "no regular expression"),
        (START + "  agent: suport\n", 3, "Did you mean `support`?"),
        (START + "  turns: []\n", 2, "`say` is beside `turns`"),
        (START + "  stubs:\n  - {tool: refund}\n", 4, "one of result"),
        (START + "  stubs:\n  - tool: add_note\n    result: many\n", 5, "expected int"),
        (START + START, 3, "the ID `a` is taken by"),
        ("- id: a\n  say: Refund order #123\n", 2, "YAML would drop `#123`"),
        ("- id: a\n  say: Note: this\n", 2, "quote text"),
        ("- id: a\n  say: !urgent help\n", 2, "as a tag"),
        ("- id: a\n\tsay: Hi\n", 2, "Indent with spaces"),
        ("- id: a\n  calls: []\n", 1, "one of say, notify and run"),
        ("case:\n- id: a\n", 1, "Did you mean `cases`?"),
        ("- id: a\n  say: 退款\n".encode("gbk"), 2, "not UTF-8"),
        ("- &loop [*loop]\n", 1, "contains itself"),
        ("[" * 2_000, 1, "nested too deeply"),
        (BOMB, 1, "aliases expand"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else None,
)
def test_a_mistake_is_named_with_its_file_and_line(load, text, line, cause):
    with pytest.raises(EvalError) as raised:
        load(text, AGENT)
    assert f"cases.yaml:{line}: " in str(raised.value)
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": "b", "say": "Hi", "say": "Ho"}', "given twice"),
        ('{"id": "b",', "one whole JSON object"),
        ('{"id": "b", "say": "Hi", "calls": ["refnd"]}', "Did you mean"),
        ("7", "expected cases"),
    ],
)
def test_a_mistake_in_json_lines(load, line, cause):
    with pytest.raises(EvalError, match=f"cases.jsonl:3: .*{cause}"):
        load('{"id": "a", "say": "Hi"}\n\n' + line, AGENT, name="cases.jsonl")


def test_no_cases_is_no_pass(load):
    with pytest.raises(EvalError, match="There are no cases"):
        load("# Nothing yet.\n", AGENT)
