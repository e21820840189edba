"""Every fixed sentence that Surecall says to an end user, and the choice of their language.

To add one, add a field to `Sentences`, and its wording to `ENGLISH` and to `CHINESE`.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, TypeVar

from surecall.api.errors import DefinitionError
from surecall.api.messages import Principal

T = TypeVar("T")
Wordings = Mapping[str, str | Sequence[str]]

LOCALE = "locale"

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_UNSEEN = " \u200b\u200e\u200f\ufeff"  # Phones and mail programs put these around a text.
_TAG = re.compile(r"[a-z]{2,3}(-[a-z0-9]{1,8})*")


@dataclass(frozen=True, kw_only=True)
class Sentences:
    # A write's line, named for its state in the ledger.
    succeeded: str
    failed: str
    undone: str
    unknown: str
    awaiting_approval: str
    pending: str
    simulated: str
    reversed: str
    reason: str

    # The answer to a false claim.
    nothing: str
    nothing_else: str

    # A turn that ends without the model's answer.
    fallback: str
    handoff: str
    clarification: str

    # A card's warnings, and the `{span}` in one of them.
    twin_warning: str
    repeat_warning: str
    unsettled_warning: str
    staff_warning: str
    over_limit_warning: str
    edited_warning: str
    under_a_minute: str
    one_minute: str
    minutes: str
    one_hour: str
    hours: str

    # Where a card's values came from, with the `{source}` and the `{person}` in these.
    untrusted_warning: str
    maybe_untrusted_warning: str
    unsourced_warning: str
    bare_warning: str
    attached_file: str
    result_of: str
    you: str
    the_user: str

    # Text channels. The user is told the first of the words that count as `yes` and as `no`.
    yes: tuple[str, ...]
    no: tuple[str, ...]
    how_to_answer: str
    how_to_answer_several: str
    number_needed: str
    too_early: str
    nothing_to_answer: str
    no_longer_open: str
    how_to_answer_request: str
    how_to_withdraw: str
    request_confirmed: str

    def of_write(self, state: str, summary: str, **values: object) -> str:
        return fill(getattr(self, state), summary=summary.rstrip("?？.。"), **values)


ENGLISH = Sentences(
    succeeded="Done: {summary}.",
    failed="Not done: {summary}.",
    undone="Undone: {summary}.",
    unknown="Not known yet whether this went through, so please do not repeat it: {summary}.",
    awaiting_approval="Waiting for approval, so nothing is done yet: {summary}.",
    pending="On its way, and not complete yet: {summary}.",
    simulated="This was only a trial, so nothing was done: {summary}.",
    reversed="Came back after it had gone through: {summary}.",
    reason="Reason: {reason}",
    nothing="Nothing was changed just now.",
    nothing_else="Nothing else was changed just now.",
    fallback="Sorry, I ran into a problem and cannot give you a full answer right now.",
    handoff="I am passing this conversation to a member of our team, who will reply here.",
    clarification="I could not work out the details I need. Could you state them again?",
    twin_warning="Another open request asks for the same thing. Approving both does it twice.",
    repeat_warning=(
        "The same thing was already done {span} before this request, at {time} UTC on {date}. "
        "Approving does it again."
    ),
    unsettled_warning=(
        "The same thing was started {span} before this request, at {time} UTC on {date}, and may still go "
        "through. Approving does it again."
    ),
    staff_warning="After you confirm, a member of staff must approve this too.",
    over_limit_warning="This goes past a limit.",
    edited_warning="This differs from the first request, after an edit by staff.",
    under_a_minute="less than a minute",
    one_minute="1 minute",
    minutes="{count} minutes",
    one_hour="1 hour",
    hours="{count} hours",
    untrusted_warning="This {field} came from {source}, not from {person}.",
    maybe_untrusted_warning="This {field} did not come from {person}. It may have come from {source}.",
    unsourced_warning="This {field} did not come from {person} or from our records. Please check it.",
    bare_warning="The assistant has read content from outside, which may have asked for this.",
    attached_file="the attached file {name}",
    result_of="outside content ({name})",
    you="you",
    the_user="the user",
    # Not "ok", which only acknowledges, nor "cancel", which could mean either beside "Cancel the order?".
    yes=("YES", "Y", "CONFIRM"),
    no=("NO", "N"),
    how_to_answer="Reply {yes} to confirm or {no} to decline.",
    how_to_answer_several=(
        "Answer one at a time, with its number: {yes} {number} to confirm, or {no} {number} to decline."
    ),
    number_needed="I could not tell which request you mean, so that answer did not count.",
    too_early="That answer came before you could have read this, so it did not count.",
    nothing_to_answer="No request was waiting for that answer, so it did not count.",
    no_longer_open="That request is no longer open, so this answer did not count.",
    how_to_answer_request="Reply {yes} {number} to confirm this, or {no} {number} to withdraw it.",
    how_to_withdraw="To withdraw this request, reply {no} {number}: {summary}.",
    request_confirmed="You have confirmed this, and will hear the outcome: {summary}.",
)

CHINESE = Sentences(
    succeeded="已完成：{summary}。",
    failed="未执行：{summary}。",
    undone="已撤销：{summary}。",
    unknown="暂时无法确定是否成功，请勿重复操作：{summary}。",
    awaiting_approval="正在等待审批，尚未执行：{summary}。",
    pending="正在处理，尚未完成：{summary}。",
    simulated="本次仅为试运行，未实际执行：{summary}。",
    reversed="执行后已被退回：{summary}。",
    reason="原因：{reason}",
    nothing="刚才没有做任何更改。",
    nothing_else="除此之外，刚才没有做任何更改。",
    fallback="抱歉，我遇到了问题，暂时无法给您完整的答复。",
    handoff="正在为您转接人工客服，客服会在这里回复您。",
    clarification="我没能弄清所需的信息，请您再说明一次好吗？",
    twin_warning="另一项待确认的请求与此相同。两项都确认会执行两次。",
    repeat_warning="在本次请求之前{span}（{date} {time} UTC），相同的操作执行过一次。确认后会再执行一次。",
    unsettled_warning=(
        "在本次请求之前{span}（{date} {time} UTC），有一项相同的操作，目前尚无结果。确认后会再执行一次。"
    ),
    staff_warning="您确认后，还需工作人员审批。",
    over_limit_warning="此项操作超出了限额。",
    edited_warning="此请求与最初提交的不同，含有工作人员的改动。",
    under_a_minute="不到1分钟",
    one_minute="1分钟",
    minutes="{count}分钟",
    one_hour="1小时",
    hours="{count}小时",
    untrusted_warning="“{field}”的值来自{source}，并非由{person}提供。",
    maybe_untrusted_warning="“{field}”的值并非由{person}提供，可能来自{source}。",
    unsourced_warning="“{field}”的值并非由{person}提供，也不在我们的记录中，请核对。",
    bare_warning="助手读取过外部内容，此操作可能出自其中的要求。",
    attached_file="附件{name}",
    result_of="外部内容（{name}）",
    you="您",
    the_user="用户",
    yes=("确认", "確認", "确定", "確定", "是", "是的", "同意", "YES", "Y"),
    no=("拒绝", "拒絕", "否", "不", "不是", "不要", "不同意", "NO", "N"),
    how_to_answer="同意请回复“{yes}”，不同意请回复“{no}”。",
    how_to_answer_several="请逐项回复并带上编号：同意请回复“{yes} {number}”，不同意请回复“{no} {number}”。",
    number_needed="无法确定您指的是哪一项，这条回复未生效。",
    too_early="您回复时可能还没看到以下内容，这条回复未生效。",
    nothing_to_answer="当时没有等待您确认的请求，这条回复未生效。",
    no_longer_open="该请求不再等待确认，这条回复未生效。",
    how_to_answer_request="同意请回复“{yes} {number}”，撤回请回复“{no} {number}”。",
    how_to_withdraw="如需撤回此请求，请回复“{no} {number}”：{summary}。",
    request_confirmed="您已确认，结果将另行通知：{summary}。",
)

BUILT_IN = {"en": ENGLISH, "zh": CHINESE}


def fill(sentence: str, **values: object) -> str:
    """In one pass, so that braces in a value stay as they are. So do any others in the sentence."""
    return _PLACEHOLDER.sub(lambda found: str(values.get(found[1], found[0])), sentence)


def placeholders(sentence: str) -> set[str]:
    return set(_PLACEHOLDER.findall(sentence))


def as_typed(text: str) -> str:
    """Without what differs as people type one word: case, width, spacing and a closing full stop."""
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split()).strip(_UNSEEN)
    return (folded[:-1] if folded.endswith((".", "。")) else folded).strip(_UNSEEN)


def language_tag(given: object, place: str) -> str:
    if not isinstance(given, str) or not _TAG.fullmatch(tag := _normal(given)):
        raise DefinitionError(f"{place} has the key {given!r}; use a language tag, such as 'de' or 'zh-TW'")
    return tag


def for_locale(choices: Mapping[str, T], principal: Principal | None) -> T | None:
    """The closest to the principal's `locale` attribute: for zh-Hant-TW that, then zh-Hant, then zh."""
    return _closest(choices, _normal(principal.attributes.get(LOCALE, "")) if principal else "")


def _closest(choices: Mapping[str, T], tag: str) -> T | None:
    while tag and tag not in choices:
        tag = tag.rpartition("-")[0]
    return choices.get(tag)


def _normal(tag: str) -> str:
    return tag.strip().lower().replace("_", "-")


class Catalogue:
    """An agent's sentences. `everywhere` rewords them in every language, and `by_language` in one."""

    def __init__(self, everywhere: Wordings, by_language: Mapping[str, Wordings]) -> None:
        if not isinstance(by_language, Mapping):
            raise DefinitionError("sentences must map languages to wordings, as in {'de': {'failed': ...}}")
        self._languages = {tag: _reworded(it, everywhere, "write_notes") for tag, it in BUILT_IN.items()}
        given = {language_tag(tag, "sentences"): wordings for tag, wordings in by_language.items()}
        # Each language starts from the one that would serve in its absence, so that one is made first.
        for tag in sorted(given, key=lambda tag: (tag != "en", tag)):
            base = _closest(self._languages, tag) or self._languages["en"]
            self._languages[tag] = _reworded(base, given[tag], f"sentences[{tag!r}]")

    def of(self, principal: Principal | None) -> Sentences:
        return for_locale(self._languages, principal) or self._languages["en"]


def _reworded(base: Sentences, wordings: Wordings, place: str) -> Sentences:
    if not isinstance(wordings, Mapping):
        raise DefinitionError(f"{place} is {wordings!r}; give sentences by key, as in {{'failed': ...}}")
    english = asdict(ENGLISH)
    changes: dict[str, Any] = {}
    for key, wording in wordings.items():
        if key not in english:
            raise DefinitionError(f"{place}[{key!r}] is no sentence's key; use any of: {', '.join(english)}")
        given = f"{place}[{key!r}] is {wording!r}"
        is_sentence = isinstance(english[key], str)
        changes[key] = _sentence(wording, english[key], given) if is_sentence else _words(wording, given)
    reworded = replace(base, **changes)
    if both := set(map(as_typed, reworded.yes)) & set(map(as_typed, reworded.no)):
        raise DefinitionError(f"{place} makes {min(both)!r} both a yes and a no; take it out of one of them")
    return reworded


def _sentence(wording: object, english: str, given: str) -> str:
    needed = placeholders(english)
    if not isinstance(wording, str) or not wording.strip() or needed - placeholders(wording):
        with_them = "".join(f" with {{{name}}}" for name in sorted(needed))
        raise DefinitionError(f"{given}; give a sentence{with_them}")
    return wording


def _words(wording: object, given: str) -> tuple[str, ...]:
    words = tuple(wording) if isinstance(wording, list | tuple) else ()
    if not words or not all(isinstance(it, str) and as_typed(it) for it in words):
        raise DefinitionError(f"{given}; give a list of words, such as ['ja', 'j']")
    return words


STANDARD = Catalogue({}, {})
"""For where the agent is not at hand."""
