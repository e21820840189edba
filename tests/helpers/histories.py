"""A conversation's workflow, and what Temporal has stored of it."""


def handle_of(surecall, chat, run_id=None):
    return surecall.client.temporal.get_workflow_handle(chat.workflow_id, run_id=run_id)


async def histories(surecall, chat):
    """Every run of the latest chain, oldest first."""
    found, run_id = [], None
    while True:
        found.insert(0, await handle_of(surecall, chat, run_id).fetch_history())
        run_id = found[0].events[0].workflow_execution_started_event_attributes.continued_execution_run_id
        if not run_id:
            return found


async def history_bytes(surecall, chat):
    history = await handle_of(surecall, chat).fetch_history()
    return b"".join(event.SerializeToString() for event in history.events)
