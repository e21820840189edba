"""Time turns, first tokens and the features of a write through each interface, and print Markdown tables."""

import argparse
import asyncio
from dataclasses import replace
from functools import partial

from benchmarks import shop
from benchmarks.contenders import DATABASES, surecall_on
from benchmarks.interfaces import features, timing
from benchmarks.stage import Venue, staged, use_default_settings

PARTS = {"turns": "with_surecall", "features": "with_policies"}
"""With the worker that each needs."""


async def run_all(options: argparse.Namespace) -> None:
    with Venue() as venue:
        for part in options.parts:
            for database in options.databases:
                surecall = replace(surecall_on(database), worker=PARTS[part])
                async with staged(venue, surecall, shop.USUAL_TOOLS, tuned=not options.stock) as stage:
                    if part == "turns":
                        tables = await timing.measure(stage, options.conversations)
                    else:
                        tables = await features.measure(
                            stage, options.conversations, options.waiting, options.rows
                        )
                print(f"## {part}, on {database}\n\n{tables}\n", flush=True)


def _count(least: int, text: str) -> int:
    if not (text.isdecimal() and int(text) >= least):
        raise argparse.ArgumentTypeError(f"give a whole number of at least {least}")
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="default: all")
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=DATABASES, help="default: all")
    parser.add_argument("--stock", action="store_true", help="leave Temporal's server at its stock settings")
    for option, least, default, meaning in (
        ("--conversations", 1, 6, f"behind each median; in the part turns, each has {timing.TURNS} turns"),
        ("--waiting", 50, 3_700, "features: requests that wait for a manager"),
        ("--rows", 1, 61_000, "features: other rows in the ledger"),
    ):
        parser.add_argument(
            option,
            type=partial(_count, least),
            metavar="N",
            default=default,
            help=f"{meaning} (default: {default:,})",
        )
    options = parser.parse_args()
    use_default_settings()
    asyncio.run(run_all(options))


if __name__ == "__main__":
    main()
