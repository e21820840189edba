"""Measure what limits, waiting approvals and pending writes cost, and print a Markdown table for each."""

import argparse
import asyncio
from dataclasses import replace

from benchmarks import machine, report
from benchmarks.contenders import DATABASES, surecall_on
from benchmarks.policies import approvals, limits, pending
from benchmarks.stage import Venue, use_default_settings

PARTS = ("limits", "approvals", "pending")


def _count(text: str) -> int:
    if not 10 <= (count := int(text)) <= 10_000_000:
        raise argparse.ArgumentTypeError("give a whole number from 10 to 10,000,000")
    return count


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.policies", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=DATABASES, help="default: both")
    for option, default, meaning in (
        ("--writes", 200, "limits: confirmed writes behind each figure"),
        ("--rows", 1_000_000, "limits and approvals: rows in the large ledger; a tenth are in the window"),
        ("--waiting", 10_000, "approvals: requests that wait"),
    ):
        parser.add_argument(option, type=_count, default=default, help=f"{meaning} (default: {default:,})")
    parser.add_argument(
        "--pending",
        nargs="+",
        type=_count,
        default=[1_000, 2_000, 10_000],
        help="pending: writes at each reading (default: 1,000, 2,000 and 10,000)",
    )
    return parser.parse_args()


async def run_all(options: argparse.Namespace) -> None:
    contenders = [replace(surecall_on(it), worker="with_policies") for it in options.databases]
    print(report.table(["Part", "Version"], machine.describe(contenders).items()), flush=True)
    with Venue() as venue:
        parts = {
            "limits": lambda it: limits.cost(venue, it, options.writes, options.rows),
            "approvals": lambda it: approvals.pages(venue, it, options.waiting, options.rows),
            "pending": lambda it: pending.memory(venue, it, sorted(options.pending)),
        }
        for name in options.parts:
            for surecall in contenders:
                print(f"\n## {name}, on {surecall.database}\n\n{await parts[name](surecall)}", flush=True)


if __name__ == "__main__":
    chosen = parse_arguments()
    use_default_settings()
    asyncio.run(run_all(chosen))
