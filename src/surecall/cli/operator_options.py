"""What the commands over `client.records` share."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer

from surecall.api.errors import ConfigurationError, InvalidMessage
from surecall.base_models import Json
from surecall.printable import inert

if TYPE_CHECKING:
    from surecall.client import Client
    from surecall.client.records import Records

T = TypeVar("T")

TenantOption = Annotated[str, typer.Option("--tenant", help="The tenant.")]
AnyTenantOption = Annotated[str | None, typer.Option("--tenant", help="Only this tenant.")]
CursorOption = Annotated[str | None, typer.Option(help="Go on from where an earlier page ended.")]


def require_database() -> None:
    from surecall.settings import Settings

    settings = Settings()
    file = Path(settings.database_url.removeprefix("sqlite:///"))
    # Opening it would leave an empty one here, and `db upgrade` would then show an empty ledger as the truth.
    if "database_url" not in settings.model_fields_set and not file.exists():
        raise ConfigurationError(
            f"There is no database at {file.absolute()}. Run this from the folder in which `surecall dev` "
            "or your worker runs, or set SURECALL_DATABASE_URL."
        )


def with_records(work: Callable[["Records"], Awaitable[T]]) -> T:
    from surecall.client.records import Records

    require_database()

    async def run() -> T:
        async with Records() as records:
            return await work(records)

    return asyncio.run(run())


def with_client(work: Callable[["Client"], Awaitable[T]]) -> T:
    """For work that needs Temporal too."""
    from surecall.client import connect

    require_database()

    async def run() -> T:
        async with aclosing(await connect()) as client:
            return await work(client)

    return asyncio.run(run())


def parsed(option: str, text: str | None, example: str) -> Json:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidMessage(f"{option} is not JSON: {error}. Write it like '{example}'.") from None


def say(label: str, text: str = "") -> None:
    """Later lines are indented under the first, so that nobody's text can pass for a line of the output."""
    print(inert(label + text.replace("\r\n", "\n").replace("\n", "\n" + " " * len(label))).rstrip())


def compact(value: Json, limit: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if limit is None or len(text) <= limit else f"{text[:limit]}…"


def moment(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S} UTC"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
