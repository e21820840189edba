import json

import pytest

from surecall import Agent, anyone
from surecall.evals.case_files import EvalError
from surecall.evals.recording import Recording, Setting
from surecall.gemini import Request
from surecall.testing import call
from tests.evals.playing import by_id, calls_of
from tests.helpers.bank import Bank

CASES = """
- {id: pages, say: List, calls: list_all, answer: Bye}
- {id: other, say: Hi, calls: []}
"""


def lister(instructions="Help.", description="List everything.", works=True):
    agent = Agent("lister", instructions=instructions, authorize=anyone)

    @agent.read(description=description)
    def list_all() -> list[int]:
        assert works
        return list(range(500))

    return agent


def respond(request):
    if request.user_text == "Hi" or request.round == 2:
        return "Bye."
    if request.round == 0:
        return call("list_all")
    return call("read_more", cursor=request.results[0][1]["data"]["next_cursor"])


async def test_a_recording_replays_without_a_model_until_what_the_model_was_told_changes(run, tmp_path):
    made, file = Recording(), tmp_path / "recording.json"
    recorded = await run(CASES, lister(), respond, record=made)
    file.write_text(made.as_json())
    replay = Recording.read(file)

    replayed = await run(CASES, lister(), None, replay=replay)
    assert (replayed.ok, replayed.overall) == (True, recorded.overall)
    assert [it.outcome for it in calls_of(replayed.cases[0])] == ["OK", "OK"]  # With this run's cursor.
    assert (replayed.model.stand_in, replayed.model.replayed) == (True, True)
    assert "gemini-" not in replayed.model_dump_json()

    reworded = CASES.replace("say: Hi", "say: Ho") + "- {id: new, say: Hi}"
    stale = by_id(await run(reworded, lister("Be kind.", "List it all."), None, replay=replay))
    assert {case.verdict for case in stale.values()} == {"error"}
    assert "the declaration of list_all changed; the instructions changed" in stale["pages"].cause
    assert "messages, decisions or stubs changed" in stale["other"].cause
    assert "lacks this case" in stale["new"].cause

    # A tool that has broken since is a finding. Unmarked responses are reported under the model's name.
    file.write_text(made.as_json().replace('"stand_in": true', '"stand_in": false'))
    broken = await run(CASES, lister(works=False), None, replay=Recording.read(file))
    assert [case.stage for case in broken.cases] == ["execute", None]
    assert broken.model.label.startswith("gemini-")
    with pytest.raises(EvalError, match="record over Gemini's"):
        await run(CASES, lister(), respond, record=Recording.read(file))


@pytest.mark.parametrize("content", ["", "{}", json.dumps({"format": "surecall-eval/1"})])
def test_another_file_is_not_taken_for_a_recording(tmp_path, content):
    (file := tmp_path / "other.json").write_text(content)
    with pytest.raises(EvalError, match="is not a recording"):
        Recording.read(file)


def test_the_declarations_in_an_older_recording_still_match():
    agent = Bank().agent()
    request = Request("gemini", "", [], agent.declarations)
    # Made when each declaration had a sentence on its effect, and its version.
    assert Setting.of(request, {**agent.tools, "read_more": agent.read_more}).declarations == {
        "add_note": "8eb50c421b4fb8a0",
        "get_order": "9c5443a0e2e1c472",
        "prepare_refund": "9282c696929af42f",
        "read_more": "786a4a0fd3df491e",
    }
