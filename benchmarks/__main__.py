"""Run the contenders in turn on each workload, and write the raw runs, tables and a chart."""

import argparse
import asyncio
import json
import os
import sys
import traceback
from pathlib import Path
from typing import Any

from benchmarks import chart, machine, report, retail
from benchmarks.contenders import DATABASES, PEERS, ROOT, Contender, surecall_on
from benchmarks.stage import Venue, use_default_settings
from benchmarks.workloads import WORKLOADS, Workload, measure

_PROFILE_SUFFIXES = {"py-spy": "folded", "cprofile": "prof"}
_MODES = {"surecall": False, "surecall-local": True}
_PAGE, _CHART = ROOT / "docs" / "evidence" / "performance.md", ROOT / "docs" / "images" / "benchmark.svg"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    for option, choices in (("--contenders", [*_MODES, *PEERS]), ("--workloads", list(WORKLOADS))):
        parser.add_argument(option, nargs="+", choices=choices, default=choices, help="default: all")
    parser.add_argument(
        "--databases", nargs="+", choices=DATABASES, default=["postgresql"], help="default: postgresql"
    )
    for option, default, meaning in (("--runs", 3, "runs"), ("--processes", 1, "worker processes")):
        parser.add_argument(
            option,
            type=int,
            choices=range(1, 26),
            metavar="1..25",
            default=default,
            help=f"each contender's {meaning} where turns a second are measured (default: {default})",
        )
    parser.add_argument(
        "--publish", action="store_true", help=f"put the tables and the chart into {_PAGE.name}"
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
            found = report.medians(results["runs"])
            for workload in (it for it in workloads if it.is_saturating or not number):
                for contender in contenders[first:] + contenders[:first]:
                    if number and report.is_clearly_behind(found, workload.name, contender.name):
                        continue
                    name = f"{workload.name}-{contender.name}-{number + 1}"
                    suffix = _PROFILE_SUFFIXES.get(options.profile)
                    profile = options.output.resolve() / f"{name}.{suffix}" if suffix else None
                    try:
                        run = await measure(venue, contender, workload, options.processes, profile)
                    except Exception:  # The other runs are still worth their minutes.
                        traceback.print_exc()
                        results["failed"].append(name)
                        continue
                    results["runs"].append(run)
                    (options.output / "runs.json").write_text(json.dumps(results, indent=1))
                    print(
                        f"{name}: median {run['median_ms']:.0f} ms, {run['turns_per_second']:.1f} turns/s, "
                        f"CPU a turn {run['cpu_ms_worker']:.1f} ms in workers, "
                        f"{run['cpu_ms_temporal']:.1f} in Temporal and "
                        f"{run['cpu_ms_database']:.1f} in the database",
                        file=sys.stderr,
                    )


def main() -> None:
    options = parse_arguments()
    if options.profile and options.processes > 1:
        raise SystemExit("--profile follows one process. Add --processes 1.")
    use_default_settings()
    contenders = [
        surecall_on(database, local_model_calls=is_local)
        for database in options.databases
        for mode, is_local in _MODES.items()
        if mode in options.contenders
    ]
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
    if options.publish and len(workloads) < len(WORKLOADS):
        raise SystemExit("--publish needs every workload.")
    if not workloads:
        raise SystemExit("No workload is left to run.")
    for contender in contenders:
        contender.python()
    options.output.mkdir(parents=True, exist_ok=True)
    results: dict[str, Any] = {
        "notes": notes,
        "setup": machine.describe(contenders),
        "runs": [],
        "failed": [],
    }
    asyncio.run(run_all(options, contenders, workloads, results))
    failure = (
        f"These runs failed, and are left out: {', '.join(results['failed'])}." if results["failed"] else ""
    )
    if not results["runs"]:
        raise SystemExit(failure)
    notes += [failure] if failure else []
    found = report.medians(results["runs"])
    targets, bars = report.target_table(found), chart.svg(found)
    (options.output / "report.md").write_text(report.markdown(results), encoding="utf-8")
    (options.output / "chart.svg").write_text(bars, encoding="utf-8")
    if options.publish:
        _PAGE.write_text(report.published(_PAGE.read_text(encoding="utf-8"), found), encoding="utf-8")
        _CHART.write_text(bars, encoding="utf-8")
    print(targets)
    print(f"Wrote runs.json, report.md and chart.svg in {options.output}", file=sys.stderr)
    if failure:
        raise SystemExit(failure)


if __name__ == "__main__":
    main()
