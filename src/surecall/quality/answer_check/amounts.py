"""Amounts that were neither given nor follow from what was given.

Arithmetic is kept narrow on purpose: enough sums of enough numbers would explain any amount.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, combinations, islice
from operator import sub

from surecall.quality.answer_check import money
from surecall.quality.answer_check.evidence import Evidence, Source, plain
from surecall.rules import numerals

MAX_AMOUNTS = 40
_RECENT_SOURCES = 24
_RECENT_TEXTS = 8
_TEXT_CHARACTERS = 4_000
_ANY_SUBSET_OF = 8
_ANY_SIGNS_OF = 5
_COLUMN = 6
_MAX_COLUMNS = 100
_PERCENT = re.compile(r"(?<![\d.])(\d{1,3}(?:\.\d{1,3})?) ?(?:%|percent)")
_COUNT = re.compile(r"(?<![\w.,$#-])x?(\d{1,3})(?![\d.,%-])|(?<=[^\x00-\x7f])(\d{1,3})(?![\d.,%-])")
_END_OF_VALUE = re.compile(r'0*(?:["}\]]|,")')
_COUNT_WORDS = {"both": 2, "two": 2, "twice": 2, "两": 2, "three": 3, "三": 3, "four": 4, "five": 5}


def unsupported(text: str, evidence: Evidence) -> list[str]:
    stated = money.stated(text)[:MAX_AMOUNTS]
    if not stated:
        return []
    books = _Books(evidence)
    stated = [books.as_given(it) for it in stated]
    left = books.settle(stated, text, [])
    if left:
        # A total is often repeated turns after its working was shown, so check that working again.
        in_play: list[int] = []
        for earlier in evidence.recent_texts(_RECENT_TEXTS):
            earlier = plain(earlier[:_TEXT_CHARACTERS])
            amounts = money.stated(earlier)[:MAX_AMOUNTS]
            wrong = books.settle(amounts, earlier, in_play)
            in_play = _distinct([*in_play, *(it.value for it in amounts if it not in wrong)])[-MAX_AMOUNTS:]
        left = books.settle(stated, text, in_play)
    if left:
        books.known.update(it.value for it in left if books.given_long_ago(it.value))
        left = books.settle(stated, text, in_play)
    return list(dict.fromkeys(amount.text for amount in left))


@dataclass
class _Recent:
    """Recent numbers and list totals; the cells of short columns; the size and sum of each group of them."""

    values: set[int] = field(default_factory=set)
    cells: set[int] = field(default_factory=set)
    groups: set[tuple[int, int]] = field(default_factory=set)


class _Books:
    """The values found to be sound so far."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.known = {0}
        self._derived: set[int] = set()
        self._figures: dict[Source, money.Figures] = {}
        self._indirect: dict[Source, bool] = {}

    def as_given(self, amount: money.Amount) -> money.Amount:
        """Words that can be read in two ways mean what was given, if either was."""
        readings = (amount.value, *amount.otherwise) if amount.otherwise else ()
        return amount._replace(value=next(filter(self.given_long_ago, readings), amount.value))

    def settle(self, amounts: Sequence[money.Amount], text: str, in_play: list[int]) -> list[money.Amount]:
        """Returns those that remain unexplained."""
        self.known.update(it.value for it in amounts if it.value in self.known or self._quoted(it.value))
        left = [it for it in amounts if it.value not in self.known]
        for _ in range(3):  # Differences, then their total, then a balance.
            if not left:
                break
            sound = [it.value for it in amounts if it.value in self.known]
            subtotals = [value for value in sound or in_play if value in self._derived]
            reached = _worked_out(sound, in_play, text) | _subset_sums(subtotals[-_ANY_SUBSET_OF:])
            found = {it.value for it in left if _among(it, reached)}
            found = found or {it.value for it in left if self._from_results(it, sound)}
            if not found:
                break
            self.known |= found
            self._derived |= found
            left = [it for it in left if it.value not in found]
        return left

    def _quoted(self, value: int) -> bool:
        """The usual case, and no result is parsed for it: the same digits are a value of a recent result."""
        if value % 100 == 0:
            return False
        needle = f"{value / 100:.2f}".rstrip("0")
        for source in islice(self.evidence, _RECENT_SOURCES):
            text = source.text
            at = text.find(needle)
            end = at + len(needle)
            if at > 0 and text[at - 1] in ':"[' and _END_OF_VALUE.match(text, end):
                return True
        return False

    def _of(self, source: Source) -> money.Figures:
        if source not in self._figures:
            value = source.value
            self._figures[source] = money.figures(plain(value) if isinstance(value, str) else value)
        return self._figures[source]

    @cached_property
    def _recent(self) -> _Recent:
        recent = _Recent()
        short: list[tuple[int, list[int]]] = []
        for source in islice(self.evidence, _RECENT_SOURCES):
            figures = self._of(source)
            recent.values |= figures.values
            for (in_list, _), column in figures.columns.items():
                recent.values.add(sum(column) if in_list else 0)
                if len(column) <= _COLUMN:
                    short.append((in_list, column))
        for in_list, column in short[:_MAX_COLUMNS]:
            recent.cells.update(column)
            for size in range(2, len(column) + 1) if in_list else ():
                recent.groups.update((size, sum(group)) for group in combinations(column, size))
        recent.values.update(total for _, total in recent.groups)
        return recent

    def _from_results(self, amount: money.Amount, sound: list[int]) -> bool:
        recent = self._recent
        if _among(amount, recent.values):
            return True
        # Perhaps a difference from one or more amounts that the answer names, whose other side it leaves out.
        for size in range(1, _COLUMN + 1):
            for start in range(len(sound) - size + 1):
                named = sum(sound[start : start + size])
                for other in (named + amount.value, abs(named - amount.value)):
                    if other in recent.cells if size == 1 else (size, other) in recent.groups:
                        return True
        return False

    def given_long_ago(self, value: int) -> bool:
        hints = {str(value // 100)[-3:], str(value)}
        return any(
            (any(hint in source.text for hint in hints) or self._is_indirect(source))
            and value in self._of(source).values
            for source in self.evidence
        )

    def _is_indirect(self, source: Source) -> bool:
        if source not in self._indirect:
            self._indirect[source] = numerals.INDIRECT.search(source.text) is not None
        return self._indirect[source]


def _among(amount: money.Amount, values: set[int]) -> bool:
    if amount.leeway:
        return any(abs(amount.value - value) <= amount.leeway for value in values)
    return amount.value in values


def _distinct(values: Iterable[int]) -> list[int]:
    return list(dict.fromkeys(values))


def _subset_sums(values: Sequence[int]) -> set[int]:
    sums = {0}
    for value in values:
        sums |= {total + value for total in sums}
    return sums


def _worked_out(sound: list[int], in_play: list[int], text: str) -> set[int]:
    operands = _distinct([*in_play, *sound])
    reached = {*operands, *_multiples(_distinct(sound) or in_play, text)}
    for at, first in enumerate(operands):
        for second in operands[:at]:
            reached.update((first + second, abs(first - second)))
    for start in range(len(sound)):
        run = sound[start:]
        # Down a list, down one column of a table, and down pairs of an old and a new price.
        for stride in (1, 2, 3):
            reached.update(accumulate(run[::stride]))
        reached.update(map(abs, accumulate(map(sub, run[::2], run[1::2]))))
    few = _distinct(sound) or in_play
    if len(few) <= _ANY_SIGNS_OF:
        signed = {0}
        for value in few:
            signed |= {total + sign * value for total in signed for sign in (1, -1)}
        reached |= signed
    elif len(few) <= _ANY_SUBSET_OF:
        reached |= _subset_sums(few)
    return reached


def _multiples(values: list[int], text: str) -> Iterator[int]:
    """By a count or a percentage that the text itself names."""
    counts = {int(found[1] or found[2]) for found in islice(_COUNT.finditer(text), 6)}
    counts.update(count for word, count in _COUNT_WORDS.items() if word in text)
    rates = (
        [float(rate) / 100 for rate in _PERCENT.findall(text)[:3]] if "%" in text or "percent" in text else []
    )
    for value in values:
        yield from (value * count for count in counts)
        for rate in rates:
            for part in {round(value * rate), int(value * rate + 0.5)}:
                yield from (part, value + part, value - part)
