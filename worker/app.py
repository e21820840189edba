"""Everything a worker of the shop serves."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from activities import database
from activities.back_office import check_delivery, open_ticket
from activities.support import agent
from surecall import App, Principal
from surecall.worker import Demo
from worker import demo
from workflows.late_delivery import LateDelivery
from workflows.support import SupportConversation


@asynccontextmanager
async def lifespan() -> AsyncIterator[None]:
    await asyncio.to_thread(database.set_up)
    try:
        yield
    finally:
        database.engine().dispose()


app = App(
    agents=[agent],
    workflows=[SupportConversation, LateDelivery],
    activities=[check_delivery, open_ticket],
    lifespan=lifespan,
    demo=Demo(
        principal=Principal(tenant="acme", user="u1"),
        staff=[Principal(tenant="acme", user="m1", roles=["manager"])],
        greeting=demo.SUGGESTIONS,
        responder=demo.respond,
        services=demo.services,
        receivers=demo.receivers,
    ),
)
