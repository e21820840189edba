"""A limit's running total, against adding up every write afresh."""

import itertools
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surecall import Settings
from surecall.keyring import Keyring
from surecall.rules.call_errors import Refused
from surecall.rules.limits import Share, Terms, amount_of, fits_at
from surecall.store import limits
from tests.helpers.database import START, everything_in, migrated

WINDOW = timedelta(hours=5)
AMOUNTS = st.decimals(0, 60, places=2) | st.just(Decimal("1e-35"))
MOVES = st.lists(st.tuples(st.integers(0, 3), AMOUNTS | st.integers(0, 9)), max_size=15)


def terms_of(bucket, amount):
    share = Share(
        name="daily", maximum=100, within=WINDOW, of="amount", bucket=bucket, subject="", amount=amount
    )
    return Terms(shares=[share])


def test_the_total_is_always_the_exact_sum_of_the_window(database_url):
    names = map(str, itertools.count())

    @settings(derandomize=True, max_examples=30, deadline=None)
    @given(MOVES)
    def check(moves):
        """A decimal is a write of that amount, and an integer the failure of an earlier write."""
        bucket, now, standing = next(names), START, {}
        with database.transaction() as tx:
            for hours, move in moves:
                now += timedelta(hours=hours)
                if isinstance(move, int):
                    for key in list(standing)[move : move + 1]:
                        limits.give_back(tx, key)
                        del standing[key]
                    continue
                terms = terms_of(bucket, move)
                used = limits.weigh(tx, "acme", terms, now)
                expected = sum(Fraction(amount) for at, amount in standing.values() if at > now - WINDOW)
                assert Fraction(used[bucket]) == expected
                if expected + Fraction(move) > 100:
                    with pytest.raises(Refused):
                        limits.passed(tx, terms, used)
                else:
                    assert limits.passed(tx, terms, used) == []
                    limits.take(tx, key := next(names), terms, used, now)
                    standing[key] = now, move

    with migrated(database_url) as database:
        check()


def test_amounts_are_encrypted_and_forgotten_once_their_window_is_over(database_url):
    with migrated(database_url, Settings(encryption_keys=Keyring.generate()).keyring()) as database:
        with database.transaction() as tx:
            for bucket, at in (("old", tx.now() - WINDOW * 2), ("new", tx.now())):
                terms = terms_of(bucket, Decimal("12.3456"))
                limits.take(tx, f"key-{bucket}", terms, limits.weigh(tx, "acme", terms, at), at)
            assert (limits.forget_empty(tx), limits.forget_empty(tx)) == (True, False)
        stored = everything_in(database)
    assert ("key-new" in stored, "key-old" in stored, "12.3456" in stored) == (True, False, False)


def test_room_comes_when_enough_has_left_the_window():
    taken = [(START + timedelta(hours=hour), Decimal(30)) for hour in range(3)]
    times = [fits_at(terms_of("b", amount).shares[0], Decimal(90), taken) for amount in (40, 41, 101)]
    assert times == [START + WINDOW, START + WINDOW + timedelta(hours=1), None]


@pytest.mark.parametrize("value", [None, -1, "-0.01", True, "ten", float("nan"), "Infinity", "1e999999", [5]])
def test_what_is_no_amount_cannot_count(value):
    assert amount_of(value) is None
