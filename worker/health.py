"""A container's health check: `python -m worker.health` fails unless a worker on this host takes tasks."""

import asyncio
import socket
import time

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest

from surecall import connect

SILENCE_SECONDS = 120  # An idle worker renews its polls every minute.


async def is_polling() -> bool:
    client = await connect()
    request = DescribeTaskQueueRequest(
        namespace=client.temporal.namespace,
        task_queue=TaskQueue(name=client.settings.task_queue),
        task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
    )
    queue = await client.temporal.workflow_service.describe_task_queue(request)
    return any(
        poller.identity.endswith(f"@{socket.gethostname()}")
        and time.time() - poller.last_access_time.seconds < SILENCE_SECONDS
        for poller in queue.pollers
    )


if __name__ == "__main__" and not asyncio.run(is_polling()):
    raise SystemExit("Temporal has not heard from a worker on this host lately. Read the worker's log.")
