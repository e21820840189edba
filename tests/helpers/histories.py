from temporalio.client import WorkflowExecutionStatus

from tests.helpers.waiting import until


def echo(request):
    return f"re: {request.user_text}"


def handle_of(rig, chat, run_id=None):
    return rig.client.temporal.get_workflow_handle(chat.workflow_id, run_id=run_id)


def said(request):
    """The user's texts in a request, in order."""
    users = (content for content in request.contents if content["role"] == "user")
    return [part["text"] for content in users for part in content["parts"] if "text" in part]


def codes(request):
    return [response.get("error", {}).get("code", "OK") for _, response in request.results]


async def queued(chat, count):
    async def has_them():
        return (await chat.state()).queued == count

    await until(has_them)


async def closed(rig, chat):
    async def is_closed():
        return (await handle_of(rig, chat).describe()).status is WorkflowExecutionStatus.COMPLETED

    await until(is_closed)


async def histories(rig, chat):
    """Every run of the latest chain, oldest first."""
    found, run_id = [], None
    while True:
        found.insert(0, await handle_of(rig, chat, run_id).fetch_history())
        run_id = found[0].events[0].workflow_execution_started_event_attributes.continued_execution_run_id
        if not run_id:
            return found
