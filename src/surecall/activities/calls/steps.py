"""`ctx.step`: a run of a commit from the top, in which each step is a write with its own ledger row."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextvars import Context as Variables
from contextvars import copy_context
from datetime import timedelta
from functools import partial
from typing import Any, NoReturn

from surecall.activities.calls import claims, leases, write_outcome
from surecall.activities.calls.guards import context_of
from surecall.activities.calls.write_outcome import Concluded, request_of
from surecall.activities.runtime import Runtime, logged
from surecall.api.context import STEPS, Context
from surecall.api.errors import DefinitionError, NotApplied, Rejected
from surecall.journal.entries import Evidence
from surecall.rules import idempotency
from surecall.rules.ledger import Event, State
from surecall.rules.write_steps import MAX_STEPS
from surecall.store import locks, step_findings, write_steps, write_transactions
from surecall.store.ledger import Entry, Finding
from surecall.store.sealed import Progress, Step, WriteRequest, WriteResult
from surecall.tools import Tool, deps
from surecall.tools.declared_step import DeclaredStep, StepHook
from surecall.tools.invocation import GATE, Function, StartingGate

_HAS_ENDED = (State.SUCCEEDED, State.FAILED, State.UNDONE, State.REVERSED)


class Halted(BaseException):
    """Ends the commit's run. No `Exception`, so that the commit's own handlers let it pass."""


class Replay:
    """Runs a commit as far as its steps have ended, and starts none. That is how their hooks are found."""

    def __init__(self, runtime: Runtime, tool: Tool, parent: Entry) -> None:
        self.runtime, self.tool, self.parent = runtime, tool, parent
        self.request = request_of(parent)
        self.declared: dict[str, DeclaredStep] = {}
        self._rows: dict[str, Entry] = {}
        self._undos: dict[str, Entry] = {}
        self._reached: set[str] = set()
        self._halt: str | None = None
        self._is_over = False
        self._loop = asyncio.get_running_loop()
        self._one_at_a_time = asyncio.Lock()

    async def replay(self) -> None:
        await self._load()
        await self._run_body()

    def context_for(self, key: str) -> Context:
        return context_of(self.request.proposal, key, self.request.principal)

    @property
    def plan(self) -> Any:
        return self.request.plan and self.tool.restore_plan(self.request.plan.stored)

    def step(self, name: str, fn: Function, *options: Any) -> Coroutine[Any, Any, Any]:
        if not self._is_on_loop():
            raise DefinitionError(
                "ctx.step needs an async write or commit; in a plain one, use ctx.step_sync"
            )
        return self._take(self._declare(name, fn, *options))

    def step_sync(self, name: str, fn: Function, *options: Any) -> Any:
        if self._is_on_loop():
            raise DefinitionError("ctx.step_sync would block the worker; in async code, await ctx.step")
        taking = self._take(self._declare(name, fn, *options))
        return asyncio.run_coroutine_threadsafe(taking, self._loop).result()

    def _is_on_loop(self) -> bool:
        try:
            return asyncio.get_running_loop() is self._loop
        except RuntimeError:
            return False

    def _declare(self, name: str, fn: Function, *options: Any) -> DeclaredStep:
        step = DeclaredStep(name, fn, *options, has_plan=self.tool.effect == "action")
        if step.name in self.declared:
            raise DefinitionError(
                f"{self.tool.name}: two steps have one name, and would share a key; give each its own, "
                'such as f"refund {item.id}"'
            )
        if len(self.declared) >= MAX_STEPS:
            raise DefinitionError(f"{self.tool.name} has over {MAX_STEPS} steps; do more in each")
        self.declared[step.name] = step
        return step

    async def _load(self) -> None:
        rows: Sequence[Entry] = await claims.insist(self.runtime, step_findings.steps_of, self.parent.key)
        for row in rows:
            self._keep(row)

    def _keep(self, row: Entry) -> Entry:
        assert row.step
        (self._undos if row.is_undo else self._rows)[row.step.name] = row
        return row

    async def _run_body(self) -> object:
        """What the commit returned or raised, once no step runs any more."""
        token, request = STEPS.set(self), self.request
        context, runner = self.context_for(self.parent.key), self.runtime.runner
        try:
            if request.plan and self.tool.effect == "action":
                return await runner.commit(self.tool, context, request.plan.stored)
            return await runner.run(self.tool, context, self.tool.restore(request.proposal.arguments))
        except (Exception, Halted) as error:
            return _Raised(error)
        except BaseExceptionGroup as group:  # From a TaskGroup.
            if group.split((Exception, Halted))[1]:
                raise
            return _Raised(group)
        finally:
            STEPS.reset(token)
            async with self._one_at_a_time:
                self._is_over = True

    async def _take(self, step: DeclaredStep) -> Any:
        async with self._one_at_a_time:
            if self._halt or self._is_over:
                raise Halted
            self._reached.add(step.name)
            row = await self._reach(step)
            if row.state is State.FAILED:
                raise row.answer.as_rejection()
            try:
                return self._result_of(step, row)
            except KeyError:
                raise DefinitionError(
                    f"{self.tool.name}: a step's result could not be stored, so the write cannot go on; "
                    "return a small value that JSON can hold"
                ) from None

    async def _reach(self, step: DeclaredStep) -> Entry:
        row = self._rows.get(step.name)
        # The code after the last step may have an effect, such as the payout that the provider has failed.
        if row is None or row.state not in _HAS_ENDED or not self._unreached:
            self._stop("The replay is over.")
        return row

    @property
    def _unreached(self) -> list[str]:
        begun = (name for name, row in self._rows.items() if row.state is not State.NOT_APPLIED)
        return [name for name in begun if name not in self._reached]

    def _stop(self, why: str) -> NoReturn:
        self._halt = why
        raise Halted

    def _result_of(self, step: DeclaredStep, row: Entry) -> object:
        """As it was stored, on the first run too, so that a run after a crash holds no surprise."""
        if row.result and row.result.exact:
            return step.result_type.restore(row.result.exact.value)
        is_own = row.result and row.result.by in ("tool", "reconciler") and not row.result.by_operator
        return self.runtime.unstorable[row.key] if is_own else None


class _Raised:
    def __init__(self, error: BaseException) -> None:
        self.error = error


class Steps(Replay):
    """An attempt at a write, which may start steps and undo them."""

    async def carry_out(self) -> object:
        """Returns and raises as the commit does, or raises `Concluded` where its steps say more."""
        progress = self.parent.progress or Progress()
        if self.parent.progress:
            await self._load()
        self._is_unwinding, self._is_in_doubt = progress.failure is not None, progress.is_in_doubt
        ended = await self._run_body()
        if self._rows and deps.could_not_be_built():  # The commit has not run, so all stands as it stood.
            raise self._halted("The app's `deps` could not be built.")
        if progress.failure:
            await self._unwind(progress.failure)
        if self._halt:
            raise self._halted(self._halt)
        error = ended.error if isinstance(ended, _Raised) else None
        if self._unreached:
            error = self._diverged(error)
        elif error is None and self.declared.keys() - self._reached:
            error = DefinitionError(f"{self.tool.name}: a step never ran; put `await` before each ctx.step")
        if error is None:
            return ended
        if not self._rows:
            raise error
        # A refusal says nothing of an earlier attempt that failed between the steps.
        if isinstance(error, Rejected) and not self._is_in_doubt:
            await self._unwind(write_outcome.of_rejection(error))
        if isinstance(error, NotApplied):
            raise self._halted(logged(error))
        await claims.insist(self.runtime, write_steps.note_doubt, self.parent, True)
        raise Concluded(Finding(Event.DOUBT, write_outcome.evidence_of(error)))

    def _halted(self, why: str) -> Concluded:
        has_begun = any(row.state is not State.NOT_APPLIED for row in self._rows.values())
        finding = Finding(Event.DOUBT if has_begun else Event.NO_EFFECT, Evidence(cause=why))
        return Concluded(finding, rests_on_steps=not self._is_in_doubt)

    def _diverged(self, cause: BaseException | None = None) -> DefinitionError:
        error = DefinitionError(
            f"{self.tool.name} did not come to the steps that an earlier run made; keep their names, "
            "and decide between steps only by the plan and by the steps' results"
        )
        error.__cause__ = cause
        return error

    async def _reach(self, step: DeclaredStep) -> Entry:
        if self._is_unwinding:
            return await super()._reach(step)
        row = self._rows.get(step.name)
        if row is None or row.state not in _HAS_ENDED:
            if self._unreached:  # A step that was renamed must not run under a second key.
                raise self._diverged()
            row = await self._write(step, step.run)
        if row is None or row.state not in (State.SUCCEEDED, State.FAILED):
            self._stop(f'The step "{step.name}" {_how_it_stands(row)}.')
        return row

    async def _unwind(self, failure: WriteResult) -> NoReturn:
        """The last step first, and no further than one that stays, since it may rest on those before it."""
        if (
            cause := await claims.insist(self.runtime, write_steps.begin_unwinding, self.parent, failure)
        ) is None:
            raise self._halted("Another attempt has taken over.")
        for name, done in reversed(self._rows.items()):
            if done.state is State.SUCCEEDED and (obstacle := await self._undo(name, done)):
                why = f'The step "{name}" stands: {obstacle}.'
                await claims.insist(self.runtime, write_steps.give_up, self.parent, why)
                raise self._halted(why)
        raise Concluded(Finding(Event.UNWOUND, Evidence(cause=str(cause.result.message)), cause))

    async def _undo(self, name: str, done: Entry) -> str | None:
        """Why the step can never be undone here, if so."""
        if (step := self.declared.get(name)) is None:
            return "the commit no longer comes to it"
        if step.undo is None:
            return "it has no undo"
        row = self._undos.get(name)
        if row is None or row.state is State.NOT_APPLIED:
            try:
                result = self._result_of(step, done) if step.undo.takes_result else None
            except KeyError:
                return "its undo takes a result that could not be stored"
            row = await self._write(step, step.undo, done, result)
        if row and row.state in (State.FAILED, State.REVERSED):
            return "its undo has failed"
        if row is None or row.state is not State.SUCCEEDED:
            raise self._halted(f'The undo of "{name}" {_how_it_stands(row)}.')
        return None

    async def _write(
        self, step: DeclaredStep, hook: StepHook, undone: Entry | None = None, result: object = None
    ) -> Entry | None:
        """A step that has begun is recorded, even if the commit cancels it. None where it may not begin."""
        call = partial(hook, plan=self.plan, result=result)
        work = self._claim_and_call(step, self._request_for(step, undone), call)
        writing = _outside_steps().run(self.runtime.in_background, work, must_finish=True)
        try:
            return await asyncio.shield(writing)
        except asyncio.CancelledError:
            self._halt = f'The step "{step.name}" was cancelled while it ran.'
            await asyncio.wait([writing])
            raise

    def _request_for(self, step: DeclaredStep, undone: Entry | None) -> WriteRequest:
        parent, name = self.parent.key, step.name
        own = {"intent": idempotency.step_intent(parent, name), "generation": 0, "shared_intent": None}
        proposal = self.request.proposal.model_copy(update=own | {"is_step": True})
        window: timedelta | None = None if undone else step.retry_window
        return WriteRequest(
            proposal=proposal.undoing if undone else proposal,
            origin=parent,
            summary=f"Undo {name}" if undone else name,
            undoes=undone and undone.key,
            reference_place=None if undone else step.reference_place,
            step=Step(
                parent=parent,
                name=name,
                number=2 * MAX_STEPS - list(self._rows).index(name) if undone else len(self._reached),
                retry_window=window,
                can_reconcile=step.reconcile is not None and undone is None,
            ),
        )

    async def _claim_and_call(
        self, step: DeclaredStep, request: WriteRequest, call: Callable[[Context], Awaitable[object]]
    ) -> Entry | None:
        runtime, parent, key = self.runtime, self.parent, request.proposal.key
        seen = (self._undos if request.undoes else self._rows).get(step.name)
        attempt = await claims.claim(
            runtime,
            leases.new_holder(),
            key,
            write_steps.claim,
            parent,
            request,
            None if request.undoes else step.result_type.schema,
            self.tool.timeout,
            is_retry=bool(seen and seen.state is State.UNKNOWN),
        )
        if attempt is None:
            return None
        self._is_in_doubt = False
        # Past its claim's first lease, others may have been told that the step will never land.
        variables = copy_context()
        variables.run(GATE.set, StartingGate(attempt.claimed + locks.LEASE.total_seconds()))
        GATE.set(None)
        calling = runtime.runner.step(self.tool, self.context_for(key), request.summary, call)
        with leases.renewing(runtime, write_steps.renew, attempt.entry, parent):
            await asyncio.wait([body := variables.run(runtime.in_background, calling)])
            finding, extras = await write_outcome.of_call(runtime, self.tool, attempt, body, step)
            row, _ = await claims.insist(runtime, write_transactions.record, attempt.entry, finding, extras)
        if row.state is State.PENDING:
            runtime.has_due_writes.set()
        return self._keep(row)


def _outside_steps() -> Variables:
    """A step has no steps of its own."""
    variables = copy_context()
    variables.run(STEPS.set, None)
    return variables


def _how_it_stands(row: Entry | None) -> str:
    return f"is {row.state}" if row else "may not start now, as under a pause"
