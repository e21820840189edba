"""Time turns and first tokens through each interface, and print Markdown tables."""

import argparse
import asyncio

from benchmarks import shop
from benchmarks.contenders import DATABASES, surecall_on
from benchmarks.interfaces.timing import TURNS, measure
from benchmarks.stage import Venue, staged, use_default_settings


async def run_all(databases: list[str], conversations: int) -> None:
    with Venue() as venue:
        for database in databases:
            async with staged(venue, surecall_on(database), shop.USUAL_TOOLS) as stage:
                print(f"## {database}\n\n{await measure(stage, conversations)}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.interfaces", description=__doc__)
    parser.add_argument("--databases", nargs="+", choices=DATABASES, default=DATABASES, help="default: all")
    meaning = f"of {TURNS} turns behind each median (default: 6)"
    parser.add_argument(
        "--conversations", type=int, choices=range(1, 101), metavar="N", default=6, help=meaning
    )
    options = parser.parse_args()
    use_default_settings()
    asyncio.run(run_all(options.databases, options.conversations))


if __name__ == "__main__":
    main()
