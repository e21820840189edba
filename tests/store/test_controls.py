"""A pause against the transactions that run beside it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

from surecall.store import controls, tables
from tests.helpers.database import migrated, statements
from tests.helpers.waiting import wait_for

_WAITING = sa.text(
    "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'surecall_controls'::regclass"
)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_a_pause_waits_for_a_claim_under_way_but_not_for_a_backup_and_no_later_claim_misses_it(database_url):
    def in_transaction(work, *arguments):
        with database.transaction() as tx:
            return work(tx, *arguments)

    def wait_until_queued(count):
        wait_for(lambda: claim.execute(_WAITING).scalar() == count, lambda: f"{count} never waited")

    with (
        migrated(database_url) as database,
        ThreadPoolExecutor(2) as others,
        database.transaction() as backup,
    ):
        backup.connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout=0")
        backup.execute(tables.controls.select()).all()
        with database.transaction() as claim:
            assert controls.in_force(claim, "acme", "refund") is None
            pausing = others.submit(
                in_transaction, controls.put_on, "pause", None, None, "ops1", "Why.", False
            )
            wait_until_queued(1)
            later_claim = others.submit(in_transaction, controls.in_force, "acme", "refund")
            wait_until_queued(2)
        pausing.result()
        assert later_claim.result() == "pause"


def test_a_resume_does_not_read_the_tenants_whole_ledger(tmp_path):
    with migrated(f"sqlite:///{tmp_path}/ledger.db") as database, database.transaction() as tx:
        controls.put_on(tx, "pause", None, "acme", "ops", "A drill", undeployed=False)
        with statements(database) as sent:
            controls.lift(tx, None, None, "acme", "ops", "It is over")
        plans = [
            str(tx.connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {it}", ("",) * it.count("?")).all())
            for it in sent
            if it.startswith("UPDATE surecall_ledger")
        ]
    halted, held = plans
    assert "surecall_ledger_one_unresolved" in halted
    assert "surecall_ledger_by_requester" in held
