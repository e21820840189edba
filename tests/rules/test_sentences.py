"""Each language has every sentence, and the principal's declared locale chooses among them."""

from dataclasses import asdict
from datetime import UTC, datetime, timedelta

import pytest

from surecall import DefinitionError, Principal
from surecall.api.messages import Write
from surecall.quality.answer_check import check_answer
from surecall.rules import wire
from surecall.rules.approval import repeat_warning
from surecall.rules.sentences import BUILT_IN, CHINESE, ENGLISH, fill, placeholders
from tests.tools.declaring import new_agent

TRANSLATIONS = sorted(BUILT_IN.keys() - {"en"})


def speaking(locale):
    return Principal(tenant="acme", user="u1", attributes={} if locale is None else {"locale": locale})


@pytest.mark.parametrize("language", TRANSLATIONS)
def test_a_language_has_its_own_wording_of_each_sentence_with_the_same_placeholders(language):
    for key, english in asdict(ENGLISH).items():
        wording = getattr(BUILT_IN[language], key)
        assert wording and wording != english and type(wording) is type(english), key
        assert placeholders(str(wording)) == placeholders(str(english)), key


@pytest.mark.parametrize(
    ("locale", "expected"),
    [(it, CHINESE) for it in ("zh", "zh-CN", "ZH_cn", "zh-Hant-TW")]
    + [(it, ENGLISH) for it in (None, "", "en-GB", "de", "zha", "中文", "-")],
)
def test_the_locale_chooses(locale, expected):
    assert new_agent().sentences.of(speaking(locale)) == expected


def test_the_closest_wording_wins():
    sentences = {"zh-TW": {"nothing": "tw"}, "zh": {"nothing": "zh", "handoff": "zh"}}
    sentences |= {"de": {"nothing": "de"}, "en": {"clarification": "en"}}
    agent = new_agent(sentences=sentences, fallback_message="all", handoff_message="all")

    def said(locale):
        it = agent.sentences.of(speaking(locale))
        return it.nothing, it.handoff, it.fallback, it.clarification

    assert said("zh-TW") == ("tw", "zh", "all", CHINESE.clarification)
    assert said("zh-CN") == ("zh", "zh", "all", CHINESE.clarification)
    assert said("de-AT") == ("de", "all", "all", "en")
    assert said("fr") == said(None) == (ENGLISH.nothing, "all", "all", "en")


@pytest.mark.parametrize(
    ("sentences", "complaint"),
    [
        ({"failed": "Nein: {summary}"}, "use a language tag"),
        ({"de": "Nein"}, "give sentences by key"),
        ({"de": {"faild": "Nein"}}, "no sentence's key"),
        ({"de": {"failed": "Nein"}}, "with {summary}"),
        ({"de": {"nothing": " "}}, "give a sentence"),
        ({"de": {"yes": "ja"}}, "give a list of words"),
        ({"de": {"yes": ["ja", "."]}}, "give a list of words"),
        ({"de": {"yes": ["No."]}}, "both a yes and a no"),
        (["de"], "must map languages"),
    ],
)
def test_a_bad_wording_is_refused(sentences, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        new_agent(sentences=sentences)


def test_a_value_is_never_read_as_a_placeholder():
    assert fill("{a} {b} {c} {", a="{b}", b="{a}") == "{b} {a} {c} {"


@pytest.mark.parametrize(
    ("minutes", "english", "chinese"),
    [
        (0, "less than a minute", "不到1分钟"),
        (1, "1 minute", "1分钟"),
        (59, "59 minutes", "59分钟"),
        (119, "1 hour", "1小时"),
        (120, "2 hours", "2小时"),
    ],
)
def test_a_warning_says_how_long_ago(minutes, english, chinese):
    done = datetime(2027, 1, 2, 14, 3, tzinfo=UTC)
    now = done + timedelta(minutes=minutes)
    assert repeat_warning(done, now, ENGLISH) == (
        f"The same thing was already done {english} before this request, at 14:03 UTC on 2027-01-02. "
        "Approving does it again."
    )
    assert f"之前{chinese}（2027-01-02 14:03 UTC）" in repeat_warning(done, now, CHINESE)


@pytest.mark.parametrize("language", BUILT_IN)
def test_the_answer_check_passes_surecalls_own_true_sentences(language):
    sentences, contents = BUILT_IN[language], [wire.user_text("Refund order A. 给订单 A 退款。")]
    for key, wording in asdict(sentences).items():
        if isinstance(wording, str) and not placeholders(wording):
            assert check_answer(wording, contents, [], sentences=sentences) == [], key
        elif placeholders(str(wording)) == {"summary"}:
            for summary in ("Refund order A?", "为订单 A 退款？"):
                write = Write(tool="refund", key="k", state=key, summary=summary)
                line = sentences.of_write(key, summary)
                assert check_answer(line, contents, [write], sentences=sentences) == [], line
    untrue = sentences.of_write("succeeded", "Refund order A?")
    assert check_answer(untrue, contents, [], sentences=sentences) != []
