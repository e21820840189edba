"""What the guard costs: cards for honest writes, and work as a conversation grows."""

import pytest

from benchmarks import tracing
from benchmarks.direct_worker import DirectWorker
from tests.helpers.database import statements
from tests.provenance.retail import replay
from tests.recorded.retail import Retail


@pytest.fixture
def worker(tmp_path):
    with DirectWorker(f"sqlite:///{tmp_path}/surecall.db") as worker:
        yield worker


async def test_under_a_tenth_of_recorded_writes_get_a_card(worker, corpus, sampled):
    retail = Retail.load(corpus / "retail")
    cost = await replay(worker, retail, sampled(list(retail.conversations), every=20))
    assert len(cost.cards) < cost.writes / 10


async def test_a_new_worker_traces_with_the_same_statements_however_long_the_conversation(worker):
    counts = []
    for length in (3, 30):
        with statements(worker.database) as sent:
            await tracing.measure(worker, [length], samples=1)
        counts.append(sum("surecall_sources" in it for it in sent))
    assert counts[0] == counts[1] > 0
