"""Finding the places where an answer says that something was done."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

MAX_CLAIMS = 20
_SENTENCE_CHARACTERS = 600

# Each kind of action, as prose, tool names and statuses spell it.
_ACTIONS = {
    "cancel": "cancel|void|revok|terminat|取消|撤销",
    "refund": "refund|reimburs|money back|credited|revers|退款|退回|退还",
    "return": "return|退货",
    "exchange": "exchang|swap|replac|换货|更换",
    "change": (
        "updat|modif|chang|edit|switch|adjust|amend|replac|swap|reschedul|upgrad|downgrad|reset"
        "|修改|更新|更改|变更"
    ),
    "pay": "pay(?!pal)|paid|charg|debit|transfer|wire(?!l)|deposit|withdr|支付|付款|扣款|转账|充值",
    "create": "creat|book|reserv|placed|place_|schedul|regist|预订|下单|创建|预约",
    "remove": "delet|remov|clos|block|froze|freez|删除|关闭|冻结",
    "send": "send|sent|shipped|delivered(?!_)|发送",
    "hand over": "transfer_to_|escalat|hand_?off|hand_?over",
}
_ACTION = {name: re.compile(rf"(?<![a-z])(?:{words})") for name, words in _ACTIONS.items()}
_DONE = (
    "cancell?ed|voided|revoked|terminated|refunded|reimbursed|credited|reversed|returned|exchanged|swapped|"
    "replaced|updated|modified|changed|switched|adjusted|amended|rescheduled|upgraded|downgraded|reset|paid|"
    "charged|debited|transferred|wired|deposited|withdrawn|created|booked|reserved|placed|scheduled|registered|"
    "deleted|removed|closed|blocked|frozen|sent|processed|completed|submitted|issued|initiated|requested|applied|"
    "approved|executed|finali[sz]ed"
)
_FINISHED = "complete|done|successful|confirmed|taken care of|all set"
_FILLER = r"(?:(?:now|just|already|also|all|both|successfully|fully|gone ahead and|went ahead and) )*"
_OBJECT = r"(?:(?:an?|the|your|it|them|you)\b|[$€£\d])"
_CHINESE = "|".join(word for words in _ACTIONS.values() for word in words.split("|") if not word.isascii())
_CHINESE += "|办理|办好|办妥|处理|提交|完成"
_CLAIM = re.compile(
    rf"\b(?:(?P<own>(?:i|we)(?:'ve| have)? {_FILLER}(?:{_DONE}|taken care of)"
    rf"|(?:i|we)(?:'ve| have)? {_FILLER}[a-z]+ed [^,]{{0,60}}?and {_FILLER}(?P<then>{_DONE})(?= {_OBJECT})"
    rf"|(?:i|we) (?:was|were|have been) able to (?P<verb>[a-z]+)|successfully (?:{_DONE}))"
    rf"|(?:has|have|is|are|was|were|(?<=[a-z]')s) {_FILLER}(?:been )?{_FILLER}(?:{_DONE}|{_FINISHED})"
    rf"|^(?:{_DONE})(?= {_OBJECT}.*\byour\b| your\b)"
    rf"|(?:went|gone) through(?! (?:your|the|all|each))|succeeded|it done"
    rf"|(?P<bare>(?:{_DONE}|{_FINISHED})(?= successfully| ?[.!:]? ?$)))\b"
    rf"|已(?:经)?[^,。;不未没查找看了]{{0,24}}?(?:{_CHINESE})|成功(?:{_CHINESE})|(?:{_CHINESE})(?:成功|完成|完毕|好了)"
)
_SENTENCE = re.compile(r"(?:[^\n.!?。;]+|\.(?=\w))+[.!?。;]?")
_CLAUSE_END = re.compile(
    r",? (?:but|however|although|so|while)\b|, and | [-–—] "
    r"|但是?|不过|,(?=请问|您?还)|, (?=is there|anything)"
)
_UNREAL = re.compile(
    r"\b(?:if|once|when|whenever|after|before|until|unless|whether|as soon as|"
    r"would|could|should|will|can|may|might|must|"
    r"not|no(?! longer needed| problem| worries)|none|nothing|neither|never|cannot|"
    r"unable|only|ensure|make sure|"
    r"you (?:said|mentioned|say|believe)|sorry (?:to hear|that)|understand(?!,))\b|n't|'ll|"
    r"如果|一旦|若|是否|无法|不能|未|没|将(?:会|在)|会在|可以|只有|等"
)
_REASSURANCE = re.compile(r"(?:do not|don't) worry|as you can see")
_OUR_BUSINESS = re.compile(r"\b(?:our (?:\w+ ){1,2}|we )(?:is|are|was|were) ")
_CHINESE_UNREAL_AFTER = re.compile(r"[^,。]{0,4}(?:后|时|的话|吗|失败)|的")
_SOMEONE_ELSE = re.compile(r"\S (?:that|which|who) $|\b(?:you|what) $")
_HABIT = re.compile(rf"(?:is|are) (?:{_DONE})")
_POLICY = re.compile(r"\b(?:typically|usually|always)\b")
_A_DRAFT = re.compile(r"\b(?:the|your|our|my) (?:\w+ )?(?:list|summary|proposal|selection|request)\b")
_TO_A_PERSON = re.compile(r" your?(?: \w+)? to (?:\w+ ){0,3}(?:agent|human|staff|colleague|team|specialist)")
_NOT_A_WRITE = re.compile(
    r"authenticat|verif|identity|search|look-?up|review|analysis|calculation|验证|核实|查询"
)
_ADMISSION = re.compile(
    r"\b(?:unable|fail|declin|unfortunately|error|unknown|rejected|denied|sorry|"
    r"expired|unclear|not (?:be )?(?:able|known|yet)|"
    r"(?:could|did|was|were|has|have)(?: not|n't))|无法|失败|未能|没有|拒绝|抱歉|不确定|尚未"
)

_ANY_DONE = re.compile(rf"\b(?:{_DONE}|{_FINISHED}|succeeded|(?:went|gone) through)\b")
_STILL_TO_COME = re.compile(rf"{_UNREAL.pattern}|\b(?:to be|needs?|awaiting|waiting)\b")
_REQUESTED = (
    r"\b(?:submitted|requested|able to (?:submit|request))\b"
    r"|\b(?:sent|created|placed|initiated)\b(?=.*\b(?:request|approval)\b)"
    r"|\brequest\b.{0,60}?\bbeen (?:successfully )?(?:sent|created|placed|initiated)\b"
    r"|(?:成功)?提交(?:了?[^,。]{0,12}?(?:申请|请求))?(?:成功)?"
)
# All that is true of a write which has not succeeded, by the code of its result.
_SHORT_OF_DONE = {
    "AWAITING_APPROVAL": re.compile(_REQUESTED),
    "PENDING": re.compile(rf"{_REQUESTED}|\b(?:initiated|sent|scheduled)\b|发起[^,。]{{0,4}}"),
    "REVERSED": re.compile(r"\b(?:reversed|returned(?! to you))\b|被[^,。]{0,4}退回"),
    "WITHDRAWN": re.compile(r"\brequest\b.{0,60}?\b(?:withdrawn|cancell?ed)\b|申请已(?:撤销|取消)"),
}
_TAKEN_BACK = re.compile(r"\b(?:c[ao]me back|returned|revers|bounced|undone)|退回|撤销")
_ASKING = re.compile(r"request|approval|申请|审批")


_A_MATTER = "your (?:request|question|conversation|chat|case|ticket)"
_TO_AN_AGENT = re.compile(
    rf"\b(?:transferred (?:you|{_A_MATTER})|{_A_MATTER} (?:has been|was) transferred) (?:over |back )?to\b"
)


class Claim(NamedTuple):
    text: str
    actions: frozenset[str]  # Empty for "it is done".
    own: bool  # "I cancelled it", which a status alone does not bear out.
    is_history: bool = False  # "It was cancelled", which need not mean just now.


def actions_in(lowered: str) -> frozenset[str]:
    return frozenset(name for name, pattern in _ACTION.items() if pattern.search(lowered))


def admits_trouble(text: str) -> bool:
    return bool(_ADMISSION.search(text.lower()))


def admits_return(text: str) -> bool:
    return bool(_TAKEN_BACK.search(text.lower()))


def stops_at(claim: Claim, code: str | None) -> bool:
    """Whether it says no more than a result with that code does, as "I have submitted it" may."""
    if (true_words := _SHORT_OF_DONE.get(code or "")) is None:
        return False
    rest, count = true_words.subn("…", claim.text.lower())
    so_far = "…".join(_STILL_TO_COME.split(part)[0] for part in rest.split("…"))
    return bool(count) and not (_ANY_DONE.search(so_far) or find(rest))


def is_of_request(claim: Claim) -> bool:
    return bool(_ASKING.search(claim.text.lower())) and stops_at(claim, "AWAITING_APPROVAL")


def find(text: str) -> list[Claim]:
    return list(islice(_claims(text), MAX_CLAIMS))


def _claims(text: str) -> Iterator[Claim]:
    for line in text.splitlines():
        for sentence in _SENTENCE.findall(line):
            clauses = _CLAUSE_END.split(sentence[:_SENTENCE_CHARACTERS])
            if sentence.endswith("?"):
                clauses.pop()
            for clause in clauses:
                if claim := _claim_in(clause.strip(" *#-")):
                    yield claim
                elif re.match(r"(?i)\W*(?:if|once|when|after)\b|如果|一旦", clause):
                    break  # The condition covers the rest of the sentence.


def _claim_in(clause: str) -> Claim | None:
    lowered = clause.lower()
    if lowered.startswith("done: ") and (actions := actions_in(lowered)):
        return Claim(clause, actions, own=True)  # Surecall's own line, which a model may copy.
    found = _CLAIM.search(lowered)
    if found is None:
        return None
    before, after = lowered[: found.start()], lowered[found.end() :]
    # "I have refunded it" is a statement of fact, whatever stands before its comma.
    governing = before.rpartition(", ")[2] if found["own"] else lowered[: found.end()]
    if _UNREAL.search(_REASSURANCE.sub("", governing)) or _CHINESE_UNREAL_AFTER.match(after):
        return None
    if before.count('"') % 2 or (not found["own"] and _OUR_BUSINESS.search(governing)):
        return None  # A quotation, or "our office is closed".
    if _SOMEONE_ELSE.search(before) or after.startswith((" by mistake", " that", " as follows")):
        return None
    if found["bare"] and (
        len(before.split()) > 3 or re.search(r"\b(?:be|you|as|to)\b", before) or ":" in after
    ):
        return None
    if _HABIT.fullmatch(found[0]) and (after.strip(" .!") or _POLICY.search(before)):
        return None  # "Refunds are issued to the original card" is a rule.
    if found["bare"] and "status" in before:
        return None  # "New status: cancelled" is as often part of an offer.
    is_to_an_agent = found[0].endswith("transferred") and _TO_AN_AGENT.search(lowered)
    is_hand_over = _TO_A_PERSON.match(after) or is_to_an_agent
    named = frozenset({"hand over"}) if is_hand_over else actions_in(found["then"] or found[0])
    if found["verb"] and not named and found["verb"] not in ("complete", "process", "submit", "issue"):
        return None
    if "create" in named and not found["own"] and found[0].startswith(("was", "were")):
        return None  # "The order was placed in May" is history.
    actions = named or actions_in(before) or actions_in(after.partition(" and ")[0])
    if not actions and _NOT_A_WRITE.search(lowered):
        return None
    if actions and actions <= {"change", "remove"} and _A_DRAFT.search(lowered):
        return None
    own = bool(found["own"]) or "successfully" in lowered or "为您" in lowered
    return Claim(clause, actions, own, is_history=found[0].startswith(("was ", "were ")))
