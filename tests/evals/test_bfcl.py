import json
from collections import Counter

import pytest

from surecall.api.errors import InvalidArguments
from surecall.evals import bfcl, suite
from surecall.evals.case_files import EvalError
from surecall.evals.matching import differences
from surecall.evals.runner import Options, evaluate
from surecall.redaction.scrub import REDACTED, scrub_text
from surecall.testing import Call
from surecall.worker import App, Demo
from tests.evals.playing import counts

ODD = {
    "name": "geo.route",
    "description": "Plan a route.",
    "parameters": {
        "type": "dict",
        "required": ["start", "budget"],
        "properties": {
            "start": {"type": "tuple", "items": {"type": "float"}},
            "budget": {"type": "dict", "properties": {"max": {"type": "float"}, "type": {"type": "string"}}},
            "city": {"type": "string", "optional": True},
            "seats": {"type": "integer", "enum": ["1", "2"]},
            "avoid": {"type": "array", "items": {"type": "string"}, "enum": ["tolls", "ferries"]},
            "optional": {"type": "any"},
        },
    },
}
ACCEPTED = {
    "start": [[1.5, 2]],
    "budget": [{"max": [10, 20], "type": ["", "fuel"]}],
    "city": ["New York, NY", ""],
    "seats": [2],
    "avoid": [["tolls"], ""],
}


def write_lines(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def imported(folder, scratch):
    cases = [case for file in bfcl.question_files(folder)[0] for case in bfcl.cases_of(file)]
    return suite.load([write_lines(scratch / "cases.jsonl", cases)])


def test_odd_types_dotted_names_choices_and_irrelevance(tmp_path):
    asked = {"question": [[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Go"}]]}
    asked["function"] = [ODD]
    write_lines(tmp_path / "BFCL_v4_simple.json", [asked | {"id": f"simple_{n}"} for n in range(2)])
    write_lines(tmp_path / "BFCL_v4_irrelevance.json", [asked | {"id": "irrelevance_0"}])
    write_lines(tmp_path / "BFCL_v4_multi_turn_base.json", [{}])
    with pytest.raises(EvalError, match="possible_answer"):
        imported(tmp_path, tmp_path)
    truths = [ACCEPTED, ACCEPTED | {"seats": [3]}]
    answers = [{"id": f"simple_{n}", "ground_truth": [{"geo.route": it}]} for n, it in enumerate(truths)]
    write_lines(tmp_path / "possible_answer" / "BFCL_v4_simple.json", answers)

    irrelevant, sound, broken = imported(tmp_path, tmp_path)
    assert irrelevant.case.turns[0].calls == []
    assert "breaks the schema of geo.route: seats" in broken.case.skip
    assert (sound.case.skip, sound.case.tags, sound.agent.instructions) == (None, ["simple"], "Be brief.")
    expected, least = (
        sound.case.turns[0].calls[0].args,
        {"start": [1.5, 2], "budget": {"max": 20}, "seats": 2},
    )
    for more, wrong in [
        ({}, []),
        ({"city": "new york ny", "avoid": ["tolls"], "budget": {"max": 10.0, "type": "Fuel"}}, []),
        ({"city": "Boston", "budget": {"max": 15}, "optional": [1]}, ["budget", "city", "optional"]),
    ]:
        sound.agent.tools["geo.route"].parse(least | more)
        assert differences(expected, least | more, {}) == wrong


def pick(accepted):
    """Reads BFCL's answers apart from the importer: the first real value of each argument."""
    if isinstance(accepted, list):
        return [pick(item) for item in accepted]
    if not isinstance(accepted, dict):
        return accepted
    real = {name: [it for it in values or [[]] if it not in ("", None)] for name, values in accepted.items()}
    return {name: pick(values[0]) for name, values in real.items() if values}


@pytest.fixture(scope="module")
def cases(corpus, tmp_path_factory):
    truths = {}
    for file in (corpus / "bfcl" / "possible_answer").iterdir():
        for row in map(json.loads, file.read_text().splitlines()):
            truths[row["id"]] = [
                Call(name, pick(it)) for call in row["ground_truth"] for name, it in call.items()
            ]
    entries = imported(corpus / "bfcl", tmp_path_factory.mktemp("bfcl"))
    return [(entry, truths.get(entry.case.id, [])) for entry in entries]


async def play(plays, temporal_server):
    def key(text, declarations):
        return scrub_text(text), tuple(it["description"] for it in declarations)

    replies = {key(entry.case.turns[0].text, entry.agent.declarations): calls for entry, calls in plays}
    assert len(replies) == len(plays)

    def respond(request):
        return (request.round == 0 and replies[key(request.user_text, request.declared)]) or "Bye."

    app = App([plays[0][0].agent], demo=Demo(responder=respond))
    return await evaluate(
        [entry for entry, _ in plays], app, Options(temporal_address=temporal_server.address)
    )


# One accepted value of these arguments breaks the schema. BFCL also accepts leaving them out.
MAY_BE_LEFT_OUT = {
    "live_multiple_338-133-2": "year",
    "live_multiple_354-133-18": "year",
    "parallel_multiple_26": "type",
}


def fits(entry, call):
    try:
        entry.agent.tools[call.name].parse(call.args)
    except InvalidArguments:
        return False
    return True


def without(call, argument):
    return Call(call.name, {name: value for name, value in call.args.items() if name != argument})


def test_a_credential_may_come_back_as_the_model_saw_it(cases):
    [entry] = [entry for entry, _ in cases if entry.case.id == "live_multiple_67-28-0"]
    expected = entry.case.turns[0].calls[0].args
    assert [name for name, it in expected.items() if REDACTED in it.get("$one_of", ())] == ["password"]


@pytest.mark.timeout(900)
async def test_all_300_import_and_their_ground_truth_scores_full_marks(cases, temporal_server, sampled):
    assert len(cases) == 300
    breaking = {entry.case.id for entry, calls in cases if not all(fits(entry, it) for it in calls)}
    assert breaking == {"live_multiple_87-38-4", *MAY_BE_LEFT_OUT}
    unusual = {"live_multiple_67-28-0", *breaking}
    chosen = sampled(cases, 8, lambda it: it[0].case.id in unusual)
    plays = [
        (entry, [without(it, MAY_BE_LEFT_OUT.get(entry.case.id)) for it in calls]) for entry, calls in chosen
    ]
    report = await play(plays, temporal_server)

    assert len(report.cases) == len(plays)
    assert [case.id for case in report.having("skipped")] == ["live_multiple_87-38-4"]
    assert {case.id: case.cause for case in report.having("failed", "error")} == {}
    played, with_calls = len(plays) - 1, sum(bool(calls) for _, calls in plays) - 1
    assert 0 < with_calls < played
    assert counts(report.overall) == {
        "select": (played, played),
        "fill": (with_calls, with_calls),
        "execute": (with_calls, with_calls),
        "answer": (0, 0),
    }


def mutations(entry, calls):
    """(kind, the stage it must fail at, the calls) for each that this case allows."""
    if not calls:
        yield "needless call", "select", [Call(next(iter(entry.agent.tools)))]
        return
    first, rest = calls[0], calls[1:]
    yield "dropped call", "select", rest
    yield "repeated call", "select", [first, *calls]
    yield "invented tool", "select", [Call("no_such_tool", first.args), *rest]
    for other in sorted(entry.agent.tools.keys() - {call.name for call in calls})[:1]:
        yield "other tool", "select", [Call(other, first.args), *rest]
    yield "invented argument", "fill", [Call(first.name, first.args | {"surplus": 1}), *rest]
    for name in entry.agent.tools[first.name].parameters.get("required", [])[:1]:
        value, others = first.args[name], without(first, name).args
        yield "missing argument", "fill", [Call(first.name, others), *rest]
        if type(value) in (str, int, float):
            wrong = value + ("zz" if isinstance(value, str) else 977)
            yield "wrong value", "fill", [Call(first.name, others | {name: wrong}), *rest]
            yield "wrong type", "fill", [Call(first.name, others | {name: {"value": value}}), *rest]


@pytest.mark.timeout(900)
async def test_mutated_calls_fail_at_the_right_stage(cases, temporal_server):
    used, plays, stages = Counter(), [], {}
    for entry, calls in [it for it in cases if all(fits(it[0], call) for call in it[1])][::8]:
        kind, stage, mutated = min(mutations(entry, calls), key=lambda it: used[it[0]])
        used[kind] += 1
        plays.append((entry, mutated))
        stages[entry.case.id] = stage
    assert len(used) == 9

    report = await play(plays, temporal_server)
    assert {case.id: case.stage for case in report.cases} == stages
