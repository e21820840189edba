"""Run the contenders in turn on each workload, and write the raw runs, tables and a chart."""

import argparse
import asyncio
import json
import os
import sys
from pathlib import Path
from typing import Any

from benchmarks import chart, machine, report, retail
from benchmarks.contenders import DATABASES, PEERS, ROOT, Contender, surecall_on
from benchmarks.stage import Venue, use_default_settings
from benchmarks.workloads import WORKLOADS, Workload, measure

_PROFILE_SUFFIXES = {"py-spy": "folded", "cprofile": "prof"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for option, choices in (
        ("--contenders", ["surecall", *PEERS]),
        ("--workloads", list(WORKLOADS)),
        ("--databases", list(DATABASES)),
    ):
        parser.add_argument(option, nargs="+", choices=choices, default=choices, help="default: all")
    parser.add_argument(
        "--runs", type=int, choices=range(1, 26), metavar="1..25", default=3, help="default: 3"
    )
    parser.add_argument("--profile", choices=_PROFILE_SUFFIXES, help="profile each worker after its warm-up")
    parser.add_argument(
        "--output", type=Path, default=ROOT / "build" / "benchmarks", help="default: build/benchmarks"
    )
    return parser.parse_args()


async def run_all(
    options: argparse.Namespace,
    contenders: list[Contender],
    workloads: list[Workload],
    results: dict[str, Any],
) -> None:
    with Venue() as venue:
        for number in range(options.runs):
            # Each run starts with another contender, so that none always follows the same one.
            first = number % len(contenders)
            for workload in workloads:
                for contender in contenders[first:] + contenders[:first]:
                    name = f"{workload.name}-{contender.name}-{number + 1}"
                    suffix = _PROFILE_SUFFIXES.get(options.profile)
                    profile = options.output.resolve() / f"{name}.{suffix}" if suffix else None
                    run = await measure(venue, contender, workload, profile)
                    results["runs"].append(run)
                    (options.output / "runs.json").write_text(json.dumps(results, indent=1))
                    print(
                        f"{name}: median {run['median_ms']:.0f} ms, {run['turns_per_second']:.1f} turns/s, "
                        f"worker CPU {run['cpu_ms_worker']:.1f} ms a turn",
                        file=sys.stderr,
                    )


def main() -> None:
    options = parse_arguments()
    use_default_settings()
    contenders = [surecall_on(each) for each in DATABASES if each in options.databases]
    contenders = contenders if "surecall" in options.contenders else []
    contenders += [peer for name, peer in PEERS.items() if name in options.contenders]
    workloads = [workload for name, workload in WORKLOADS.items() if name in options.workloads]
    notes = [f"The workers ran under {options.profile}, which slows them."] if options.profile else []
    if WORKLOADS["recorded"] in workloads and not os.environ.get(retail.CORPUS):
        workloads.remove(WORKLOADS["recorded"])
        notes.append(f"The recorded workload is skipped: it needs third-party data. Set {retail.CORPUS}.")
    elif WORKLOADS["recorded"] in workloads:
        try:
            retail.conversations()
        except OSError as error:
            raise SystemExit(f"{retail.CORPUS} must name the folder that holds retail/: {error}") from None
    for note in notes:
        print(note, file=sys.stderr)
    if not workloads:
        raise SystemExit("No workload is left to run.")
    for contender in contenders:
        contender.python()
    options.output.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {"notes": notes, "setup": machine.describe(contenders), "runs": []}
    asyncio.run(run_all(options, contenders, workloads, results))
    tables = report.markdown(results)
    (options.output / "report.md").write_text(tables, encoding="utf-8")
    (options.output / "chart.svg").write_text(chart.svg(report.medians(results["runs"])), encoding="utf-8")
    print(tables)
    print(f"Wrote runs.json, report.md and chart.svg in {options.output}", file=sys.stderr)


if __name__ == "__main__":
    main()
