"""Measure Surecall alone at scale, and print a Markdown table for each part."""

import argparse
import asyncio
import sys
from pathlib import Path

from benchmarks import machine, report
from benchmarks.contenders import DATABASES, ROOT, surecall_on
from benchmarks.scale import lasting, limits, sizes
from benchmarks.stage import Venue, use_default_settings

PARTS = ("long", "waiting", "sizes", "limits")


def _count(text: str) -> int:
    if not 2 <= (count := int(text)) <= 10_000_000:
        raise argparse.ArgumentTypeError("give a whole number from 2 to 10,000,000")
    return count


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    parser.add_argument("--database", choices=DATABASES, default="sqlite", help="default: sqlite")
    for option, default, meaning in (
        ("--turns", 2_000, "long: turns in the conversation"),
        ("--waiting", 5_000, "waiting: conversations with an open card"),
        ("--at-once", 500, "waiting: approvals in flight after the restart"),
        ("--audit-rows", 1_000_000, "sizes: rows in the larger audit trail"),
        ("--repeats", 5, "sizes: turns behind each median"),
    ):
        parser.add_argument(option, type=_count, default=default, help=f"{meaning} (default: {default:,})")
    parser.add_argument(
        "--output", type=Path, default=ROOT / "build" / "benchmarks", help="default: build/benchmarks"
    )
    return parser.parse_args()


async def run_all(options: argparse.Namespace) -> None:
    surecall = surecall_on(options.database)
    setup = report.table(["Part", "Version"], machine.describe([surecall]).items())
    with Venue() as venue:
        parts = {
            "long": lambda: lasting.long_conversation(venue, surecall, options.turns),
            "waiting": lambda: lasting.many_waiting(venue, surecall, options.waiting, options.at_once),
            "sizes": lambda: sizes.ten_times(venue, surecall, options.audit_rows, options.repeats),
            "limits": lambda: limits.refusals(venue, surecall),
        }
        for name in options.parts:
            print(f"Running {name} ...", file=sys.stderr)
            section = f"## {name}, on {options.database}\n\n{await parts[name]()}\n"
            print(section, flush=True)
            path = options.output / f"scale-{name}-{options.database}.md"
            path.write_text(f"{section}\n{setup}\n", encoding="utf-8")
    print(setup)


def main() -> None:
    options = parse_arguments()
    use_default_settings()
    options.output.mkdir(parents=True, exist_ok=True)
    asyncio.run(run_all(options))


if __name__ == "__main__":
    main()
