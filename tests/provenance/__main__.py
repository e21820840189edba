"""The long runs: generated conversations with an obedient model, and the recorded retail ones."""

import argparse
import asyncio
import os
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.direct_worker import DirectWorker
from surecall.keyring import Keyring
from tests.provenance.conversation import play
from tests.provenance.retail import replay
from tests.recorded.retail import Retail


async def main(worker, seeds):
    if corpus := os.environ.get("SURECALL_CORPUS"):
        retail = Retail.load(Path(corpus) / "retail")
        cost = await replay(worker, retail, retail.conversations)
        print(f"{len(retail.conversations)} recordings: {len(cost.cards)} cards for {cost.writes} writes")
        print(f"  by tool: {dict(Counter(it.tool for it in cost.cards))}\n  by argument: {dict(cost.causes)}")
    counts, faults = Counter(), 0
    for seed in seeds:
        played = await play(worker, seed)
        counts.update([*played.kinds.items(), ("card", "approved" if played.was_approved else "declined")])
        if played.faults:
            faults += 1
            print(f"seed {seed}: {played}", flush=True)
        if seed % 1_000 == 999:
            print(f"played to seed {seed:,}", flush=True)
    for (name, kind), count in sorted(counts.items()):
        print(f"  {name} {kind}: {count:,}")
    print(f"{len(seeds):,} conversations, {faults} with a fault")
    return bool(faults)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=10_000)
    parser.add_argument(
        "--first", type=int, default=0, help="the first seed, to share a run between processes"
    )
    given = parser.parse_args()
    with (
        TemporaryDirectory() as folder,
        DirectWorker(f"sqlite:///{folder}/surecall.db", encryption_keys=Keyring.generate()) as direct,
    ):
        sys.exit(asyncio.run(main(direct, range(given.first, given.first + given.conversations))))
