"""An agent whose tools return files, and ways to look at what was stored and sent."""

import base64
from dataclasses import dataclass, field
from typing import Annotated

import sqlalchemy as sa
from pydantic import BaseModel

from surecall import Agent, Context, File, Hidden, Rejected
from surecall.store import tables
from tests.helpers.sample_files import pdf, png

PHOTO, CONTRACT = File(png(3_000), "photo.png"), File(pdf(2), "contract.pdf")
SECRET = File(png(seed=99), "passport.png")


class Parcel(BaseModel):
    parcel_id: str
    photos: list[File]
    passport: Annotated[File, Hidden]


class Label(BaseModel):
    label_id: str
    sheet: File


@dataclass
class Depot:
    """Each tool returns `file`."""

    file: File = PHOTO
    printed: list = field(default_factory=list)
    voided: list = field(default_factory=list)

    def agent(self, name="depot"):
        async def anybody(ctx: Context) -> bool:
            return True

        async def void(result: Label) -> None:
            self.voided.append((result.label_id, result.sheet.name))

        agent, depot = Agent(name, instructions="Help with parcels.", authorize=anybody), self

        @agent.read
        async def get_parcel(parcel_id: str) -> Parcel:
            """Look up one parcel."""
            return Parcel(parcel_id=parcel_id, photos=[depot.file], passport=SECRET)

        @agent.write(resource="parcel:{parcel_id}", intent="label:{parcel_id}")
        async def print_label(parcel_id: str) -> File:
            """Print a parcel's label."""
            depot.printed.append(parcel_id)
            return depot.file

        @agent.write(resource="parcel:{parcel_id}", parallel=True, compensate=void)
        async def book_pickup(parcel_id: str) -> Label:
            """Book a pickup."""
            if parcel_id == "lost":
                raise Rejected("NO_PARCEL", "There is no such parcel.")
            return Label(label_id="L1", sheet=depot.file)

        @agent.action(resource="parcel:{parcel_id}", summary="Insure {parcel_id}?")
        class Insurance:
            """Insure a parcel."""

            async def prepare(self, parcel_id: str) -> dict[str, str]:
                return {"parcel_id": parcel_id}

            async def commit(self, ctx: Context, plan: dict[str, str]) -> dict:
                return {"policy": depot.file}

        return agent


def seen(surecall):
    """The bytes in the stand-in's latest request."""
    return [file.data for file in surecall.gemini.requests[-1].files]


def stored(database):
    """(user, whether a message has claimed it) for each file."""
    with database.connect() as tx:
        rows = tx.execute(sa.select(tables.files.c.user_id, tables.files.c.conversation)).all()
    return sorted((row.user_id, row.conversation is not None) for row in rows)


def traces_of(file):
    """A piece of it as bytes, and in base64 at each alignment."""
    pieces = (file.data[start : start + 30] for start in (42, 43, 44))
    return [file.data[42:72], *map(base64.b64encode, pieces)]


async def fetch(surecall, chat, file, **who):
    return await surecall.client.records.file(
        chat.address.agent, chat.address.conversation_id, file.ref.id, **who
    )


async def transcript_of(surecall, chat, **who):
    return await surecall.client.records.transcript(chat.address.agent, chat.address.conversation_id, **who)
