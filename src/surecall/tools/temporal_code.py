"""Calling the application's own workflows and activities from a tool, once under the write's key."""

import asyncio
import hashlib
import secrets
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.client import Client, WorkflowExecutionStatus, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import (
    ActivityError,
    ApplicationError,
    ChildWorkflowError,
    TimeoutType,
    WorkflowAlreadyStartedError,
)
from temporalio.exceptions import TimeoutError as TemporalTimeout
from temporalio.service import RPCError, RPCStatusCode
from temporalio.workflow import _Definition as WorkflowDefinition

from surecall.api.context import Context
from surecall.api.errors import DefinitionError, NotApplied, Rejected
from surecall.api.pending import Pending
from surecall.api.validation import require_duration
from surecall.redaction import known_secrets
from surecall.rules.call_errors import Proven
from surecall.tools.invocation import Function, invoke
from surecall.workflows.remote_activity import ACTIVITY_WORKFLOW, Target

_MEMO = "surecall_input"
_CANCEL_TIMEOUT = timedelta(seconds=2)


class RemoteWorkflow:
    """One of your workflows, which a tool calls as `await remote(ctx, *arguments)`.

    In a write, a commit or a step it starts once, with the ID `NAME-KEY`, and a later attempt gets
    the same execution. In a read it starts anew each time, and is cancelled when the read is given up.

    Args:
        workflow: Its run method, or its name.
        task_queue: Where its workers poll.
        refusals: The types of `ApplicationError` with which it says that it has changed nothing. The model
            gets the type as the code, and the message. After any other failure, a write is `unknown`.
        pending: For one that takes long. A write then returns `Pending` for this long, without waiting.
        client: A function that gives the Temporal client to use, for another namespace or data converter.
    """

    def __init__(
        self,
        workflow: Function | str,
        *,
        task_queue: str,
        refusals: Collection[str] = (),
        pending: timedelta | None = None,
        client: Callable[[], Client | Awaitable[Client]] | None = None,
    ) -> None:
        self._name, self._result_type = self._named(workflow)
        if not (isinstance(task_queue, str) and task_queue.strip()):
            raise DefinitionError(f"{self._name}: task_queue is {task_queue!r}; pass the queue's name")
        if isinstance(refusals, str) or not all(isinstance(it, str) for it in refusals):
            raise DefinitionError(f'{self._name}: refusals must be a list of types, such as ["OutOfStock"]')
        if pending is not None:
            require_duration("pending", pending)
        if not (client is None or callable(client)):
            raise DefinitionError(f"{self._name}: client must be a function that returns a Temporal client")
        self._task_queue, self._refusals, self._pending = task_queue, frozenset(refusals), pending
        self._connect = client

    async def __call__(self, ctx: Context, /, *arguments: Any) -> Any:
        """The workflow's result."""
        key = ctx.idempotency_key
        handle = await self._started(ctx, arguments)
        if key and self._pending:
            return Pending(handle.id, self._pending)
        try:
            return await self._result(handle)
        except asyncio.CancelledError:
            if not key:
                with suppress(RPCError):
                    await handle.cancel(rpc_timeout=_CANCEL_TIMEOUT)
            raise

    async def read(self, ctx: Context, /, *arguments: Any) -> Any:
        """For a lookup in a write or a reconciler. It starts anew each time, so it must change nothing."""
        return await self(replace(ctx, idempotency_key=""), *arguments)

    async def reconcile(self, ctx: Context) -> Any:
        """Pass this as the tool's or the step's `reconcile`. It reads how the write's execution has ended."""
        handle = self._handle(await self._client(), ctx.idempotency_key)
        try:
            status = (await handle.describe()).status
        except RPCError as error:
            if error.status is not RPCStatusCode.NOT_FOUND:
                raise
            return None  # Its start may be on its way, or its history past retention.
        if status is WorkflowExecutionStatus.RUNNING:
            return Pending(handle.id, self._pending) if self._pending else None
        try:
            return Proven(await self._result(handle))
        except Rejected as refusal:
            raise NotApplied(f"{refusal.code}: {refusal.message}") from None

    def _named(self, target: Any) -> tuple[str, type | None]:
        try:
            return WorkflowDefinition.get_name_and_result_type(target)
        except (TypeError, ValueError):
            raise DefinitionError(f"{target!r} is no workflow; pass its run method, or its name") from None

    def _launch(self, key: str, arguments: Sequence[Any]) -> tuple[str, str, Sequence[Any]]:
        """The type, the task queue and the input of the workflow to start."""
        return self._name, self._task_queue, arguments

    def _never_ran(self, cause: BaseException | None) -> bool:
        return False

    async def _client(self) -> Client:
        client: Client = await invoke(self._connect) if self._connect else activity.client()
        return client

    def _handle(self, client: Client, key: str) -> WorkflowHandle[Any, Any]:
        return client.get_workflow_handle(f"{self._name}-{key}", result_type=self._result_type)

    async def _started(self, ctx: Context, arguments: Sequence[Any]) -> WorkflowHandle[Any, Any]:
        client, key = await self._client(), ctx.idempotency_key
        handle = self._handle(client, key or f"read-{secrets.token_hex(12)}")
        payloads = client.data_converter.payload_converter.to_payloads(arguments)
        if known_secrets.are_in([it.data.decode(errors="replace") for it in payloads]):
            raise Rejected(
                "CREDENTIAL_IN_ARGUMENTS",
                f"Not run: the arguments of {self._name} hold a credential, which Temporal would store.",
            )
        name, task_queue, given = self._launch(key, arguments)
        # Code on another queue can have the same name, and so the same ID.
        asked = [name, self._task_queue, *(it.data for it in payloads)]
        digest = hashlib.sha256(repr(asked).encode()).hexdigest()[:24]
        try:
            await client.start_workflow(
                name,
                args=given,
                id=handle.id,
                task_queue=task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                memo={_MEMO: digest},
            )
        except WorkflowAlreadyStartedError:
            if await (await handle.describe()).memo_value(_MEMO, digest) != digest:
                raise DefinitionError(
                    f"this write has called {self._name} already, with other arguments or on another queue; "
                    "give each call a ctx.step, and make its arguments from the plan alone"
                ) from None
        return handle

    async def _result(self, handle: WorkflowHandle[Any, Any]) -> Any:
        try:
            return await handle.result()
        except WorkflowFailureError as error:
            cause: BaseException | None = error.cause
            while isinstance(cause, ActivityError | ChildWorkflowError):
                cause = cause.cause
            if isinstance(cause, ApplicationError) and cause.type in self._refusals:
                raise Rejected(str(cause.type), cause.message) from None
            if self._never_ran(cause):
                raise NotApplied(f"No worker on {self._task_queue} took {self._name} in time.") from None
            raise


class RemoteActivity(RemoteWorkflow):
    """As `RemoteWorkflow`, for one attempt at an activity on any task queue. Its ID is the write's key.

    Args:
        activity: Its function, or its name.
        task_queue: Where its workers poll.
        refusals: The types of `ApplicationError` with which it says that it has changed nothing.
        timeout: How long it may wait for a worker, and then how long it may run.
    """

    def __init__(
        self,
        activity: Function | str,
        *,
        task_queue: str,
        refusals: Collection[str] = (),
        timeout: timedelta = timedelta(minutes=1),
    ) -> None:
        super().__init__(activity, task_queue=task_queue, refusals=refusals)
        require_duration("timeout", timeout)
        self._seconds = timeout.total_seconds()

    def _named(self, target: Any) -> tuple[str, type | None]:
        try:
            return activity._Definition.get_name_and_result_type(target)
        except (TypeError, ValueError):
            raise DefinitionError(f"{target!r} is no activity; pass its function, or its name") from None

    def _launch(self, key: str, arguments: Sequence[Any]) -> tuple[str, str, Sequence[Any]]:
        target = Target(
            activity=self._name, task_queue=self._task_queue, seconds=self._seconds, key=key or None
        )
        return ACTIVITY_WORKFLOW, activity.info().task_queue, [target, *arguments]

    def _never_ran(self, cause: BaseException | None) -> bool:
        return isinstance(cause, TemporalTimeout) and cause.type is TimeoutType.SCHEDULE_TO_START
