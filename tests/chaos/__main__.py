"""Refunds under faults: `python -m tests.chaos`. Exits with 1 on any violation, and keeps its logs."""

import argparse
import asyncio
import tempfile
from dataclasses import replace
from pathlib import Path

from tests.chaos import resume
from tests.chaos.run import SELF_CHECK, SHORT, UNGUARDED, Plan, run

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--short", action="store_true", help="the size that CI runs")
parser.add_argument("--seed", type=int)
parser.add_argument("--refunds", type=int, help="confirmed refunds, at least")
parser.add_argument("--each", type=int, help="faults of each kind, at least")
parser.add_argument("--users", type=int, help="conversations at a time")
parser.add_argument("--minutes", type=float, help="give up after this long")
parser.add_argument("--local-model-calls", choices=["never", "some", "always"], help="on which workers")
parser.add_argument("--only", choices=["faults", "resume", "self-check"], help="run one part")
options = vars(parser.parse_args())
only, base = options.pop("only"), SHORT if options.pop("short") else Plan()
plan = replace(base, **{name: value for name, value in options.items() if value is not None})
folder = Path(tempfile.mkdtemp(prefix="surecall-chaos-"))
print(f"Seed {plan.seed}. Logs and databases are in {folder}; follow faults/events.log.", flush=True)

if only == "self-check":
    evidence = asyncio.run(run(replace(SELF_CHECK, seed=plan.seed), folder / "faults"))
    missed = set(UNGUARDED.values()) - set(evidence.broken())
    print(f"The harness missed: {', '.join(sorted(missed))}." if missed else "The harness missed nothing.")
    raise SystemExit(bool(missed))
if only != "faults":
    for case, seconds in asyncio.run(resume.measure(folder / "resume")).items():
        print(f"{'seconds to resume ' + case:<44}{seconds:>6.1f}", flush=True)
if only != "resume":
    evidence = asyncio.run(run(plan, folder / "faults"))
    print(evidence.report())
    raise SystemExit(bool(evidence.broken()))
