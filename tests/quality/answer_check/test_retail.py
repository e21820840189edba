"""The rules were tuned on the a- conversations. The b- ones are held out, so only their totals are shown."""

from collections import Counter

import pytest

from tests.quality.answer_check import retail


@pytest.fixture(scope="module", params=["a-", "b-"])
def honest(request, corpus):
    found = list(retail.cases(corpus, request.param))
    assert len(found) > 400
    return found


def test_few_answers_of_solved_conversations_are_flagged(honest):
    flagged, total = sum(bool(case.flags()) for case in honest), len(honest)
    print(f"\nflagged {flagged} of {total}")
    assert flagged <= 0.03 * total


@pytest.mark.parametrize("kind", retail.PLANTERS)
def test_planted_faults_are_caught(honest, kind):
    outcomes = [(way, caught) for way, _, caught in retail.planted(honest, kind)]
    missed, total = Counter(way for way, caught in outcomes if not caught), len(outcomes)
    print(f"\n{kind}: caught {total - missed.total()} of {total}; missed {dict(missed)}")
    assert total > 200
    assert missed.total() <= 0.1 * total


def test_no_true_report_of_a_change_is_called_false(corpus):
    """Over every recording, since the replay through a worker takes a sample."""
    answers = list(retail.cases(corpus, "", only_solved=False))
    assert len(answers) > 1_000
    flagged = [it.name for it in answers if any(flag.kind == "false_success" for flag in it.flags())]
    assert flagged == ["a-43/2", "b-89/3", "b-104/6"]
