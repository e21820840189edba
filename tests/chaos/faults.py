"""The faults. Each makes one try, and says whether it really took effect; only then is it counted."""

import asyncio
import math
import signal
import time
from contextlib import asynccontextmanager, contextmanager, nullcontext
from functools import partial
from uuid import uuid4

from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError

from surecall.api.errors import Unavailable
from surecall.store.locks import LEASE
from surecall.testing import faults as gemini
from tests.chaos import operators, payouts, receiver, upsets
from tests.chaos.fleet import within
from tests.chaos.model import Outage

STEPS = ("before_claim", "after_claim", "before_call", "after_payment", "before_record", "after_record")
TOOL_TIMEOUT_SECONDS = 5
_WAIT_SECONDS = 10


@contextmanager
def _troubling(run, victim):
    run.troubled_until[victim] = math.inf
    yield
    run.troubled_until[victim] = time.monotonic()


@asynccontextmanager
async def _a_worker(run):
    """One that no other fault is using. If it ends, a new one takes its place."""
    worker = await run.spare_workers.get()
    with _troubling(run, worker):
        yield worker
    await run.spare_workers.put(await run.world.fleet.start() if worker.gone else worker)


async def _trap(worker, **trap):
    """None where no write has reached the trap. See `Worker.sprung`."""
    number = worker.order(**trap)
    if not await within(_WAIT_SECONDS, lambda: worker.sprung(number) is not None):
        await worker.wake()
    return worker.sprung(number)


async def signal_worker(run, random, *, number, step):
    async with _a_worker(run) as worker:
        if worker.gone:
            return False
        if step is None:
            worker.signal(number)
        elif await _trap(worker, step=step, signal=number) is None:
            return False
        run.world.note(f"worker {worker.pid} gets {number.name} at {step}")
        if number == signal.SIGSTOP:
            # The worst pause outlasts the lease just before the call: the worker wakes, and pays.
            is_long = step == "before_call" or random.random() < 0.4
            await asyncio.sleep(random.uniform(1, 3) + is_long * LEASE.total_seconds())
            await worker.wake()
        else:
            worker.dismissed = True
            await worker.ended()
        return True


async def restart_temporal(run, random):
    server = run.world.temporal
    await asyncio.to_thread(random.choice([server.kill, server.stop]))
    await asyncio.to_thread(server.start)
    return True


async def restart_postgres(run, random):
    server = run.world.postgres
    with _troubling(run, server):
        await asyncio.to_thread(server.stop, random.choice(["immediate", "fast"]))
        await asyncio.sleep(random.uniform(0, 2))
        await asyncio.to_thread(server.start)
    return True


async def drop_reply(run, random):
    with run.world.bank.holding("after", drop=True) as hold:
        await within(_WAIT_SECONDS, lambda: hold.order)
    return await _worker_saw(run, "no reply", hold)


async def outlive_timeout(run, random, *, when):
    with run.world.bank.holding(when) as hold:
        if await within(_WAIT_SECONDS, lambda: hold.order):
            await asyncio.sleep(TOOL_TIMEOUT_SECONDS + random.uniform(0.2, 3))
    return await _worker_saw(run, "outlived", hold)


async def _worker_saw(run, event, hold):
    return bool(hold.order) and await within(2, lambda: run.world.fleet.heard(f"{event} {hold.order}"))


async def starve_reads(run, random):
    """Every thread that a worker has for reads hangs, until that worker has started a sync write."""
    switch, world = f"reads-{uuid4().hex}", run.world
    world.switches.turn_on(switch)
    counting = asyncio.create_task(run.visit(lambda user: user.say(f"count the stock until {switch}")))

    def has_paid():
        return world.fleet.heard(f"paying despite {switch}")

    def has_missed():
        alive = (it for it in world.fleet.workers if not it.gone)
        return counting.done() and not any(f"starved by {switch}" in it.said for it in alive)

    await within(6 * _WAIT_SECONDS, lambda: has_paid() or has_missed())
    world.switches.turn_off(switch)
    await counting
    return has_paid()


async def starve_writes(run, random):
    """A claimed write waits for a thread until past its timeout. Then it gets one, and must not start."""
    switch, world = f"writes-{uuid4().hex}", run.world
    if not (workers := [it for it in world.fleet.workers if "ready" in it.said and not it.gone]):
        return False
    worker = random.choice(workers)
    world.switches.turn_on(switch)
    worker.order(jam=switch)
    await within(_WAIT_SECONDS, lambda: worker.gone or f"queued behind {switch}" in worker.said)
    if is_queued := f"queued behind {switch}" in worker.said:
        await asyncio.sleep(TOOL_TIMEOUT_SECONDS + 0.5)
        run.jams.add(switch)
    world.switches.turn_off(switch)
    return is_queued and not worker.gone


async def overrule_running_call(run, random):
    """The gateway has not paid, so the operator calls the write failed. But its request is only slow."""
    began, world = time.monotonic(), run.world
    with world.bank.holding("before", tools=payouts.KEYLESS) as hold:
        if not await within(_WAIT_SECONDS, lambda: hold.order):
            return False
        await asyncio.sleep(TOOL_TIMEOUT_SECONDS)
        if not await operators.comes_to(run, hold.key, "unknown", _WAIT_SECONDS):
            return False
        if not await operators.give_verdict(run, hold.key, succeeded=False):
            return True
        hold.drop = True  # Whatever let the verdict through, it is made true.
        callers = [it for it in world.fleet.workers if f"paying {hold.key}" in it.said]
        # A worker that was dead, paused or cut off from the database could not say that it was running.
        if not callers or any(run.troubled_until.get(it, 0) > began for it in (*callers, world.postgres)):
            return False
        run.diary.overruled.add(hold.key)
        return True


async def overrule_paused_worker(run, random):
    """The operator calls a write failed once its worker's lease has lapsed. The worker wakes, and pays."""
    async with _a_worker(run) as worker:
        key = await _trap(worker, step="before_call", signal=signal.SIGSTOP, tools=payouts.KEYLESS)
        if not key:
            return False
        run.world.note(f"worker {worker.pid} is paused before it pays {key}")
        run.world.bank.spared.add(key)  # Only this worker can tell the ledger, so it must get its reply.
        await asyncio.sleep(LEASE.total_seconds())
        if is_overruled := await operators.give_verdict(run, key, succeeded=False):
            run.diary.declared_failed.add(key)
        await worker.wake()
        await operators.comes_to(run, key, "succeeded", 6 * _WAIT_SECONDS)
        return is_overruled


async def resolve_lost_cancellation(run, random):
    """The shop's code never learns that it has paid, so its books must follow the operator's verdict."""
    with run.world.bank.holding("after", drop=True, tools=[payouts.SHOP_CANCEL]) as hold:
        await within(_WAIT_SECONDS, lambda: hold.order)
    if not (hold.order and await operators.comes_to(run, hold.key, "unknown", _WAIT_SECONDS)):
        return False
    (payment,) = run.world.bank.payments(key=hold.key)
    refund = {"payment_id": payment.id, "order_id": hold.order, "amount": str(payment.amount)}
    receipt = random.choice([None, {"order_id": hold.order, "refund": refund}])
    return await operators.give_verdict(run, hold.key, succeeded=True, receipt=receipt)


async def revoke_authorization(run, random):
    """A `retry_safe` write's request is lost unpaid, and its user has meanwhile lost the right to it."""
    world = run.world
    with world.bank.holding("before", tools=payouts.RETRY_SAFE) as hold:
        if not await within(_WAIT_SECONDS, lambda: hold.order):
            return False
        world.switches.turn_on(hold.order)
        write = await operators.look_up(run, hold.key)
        if (write.state, write.attempts) != ("in_flight", 1):  # A retry may have been authorized in time.
            world.switches.turn_off(hold.order)
            return False
        hold.drop = True
        run.diary.revoked.add(hold.key)
    world.note(f"the right to {hold.order} is revoked, with {hold.key} unknown")
    return await within(
        _WAIT_SECONDS, lambda: world.fleet.heard(f"denied {hold.order}") or world.bank.payments(key=hold.key)
    )


async def fail_model(run, random, *, replies):
    outage = Outage(random.choice(replies), times=random.choice([1, 1, 2, 4]))  # Four end the turn.
    run.world.model.outages.append(outage)
    return await within(_WAIT_SECONDS, lambda: outage.served)


async def repeat_message(run, random):
    if not (users := [user for user in run.active.values() if user.messages]):
        return False
    user = random.choice(users)
    message = random.choice([user.messages[-1], random.choice(user.messages)])
    try:
        await user.send(*message)
    except Unavailable:
        return False
    return True


async def repeat_signal(run, random):
    if not (users := [user for user in run.active.values() if user.decisions]):
        return False
    user = random.choice(users)
    decision = random.choice([user.decisions[-1], random.choice(user.decisions)])
    decision = random.choice([decision, decision.model_copy(update={"decision_id": None})])
    handle = run.world.client.temporal.get_workflow_handle(user.chat.workflow_id)
    try:
        await handle.signal("decide", decision, rpc_timeout=upsets.TIMEOUT)
    except RPCError:
        return False
    return True


async def upset_workflow(run, random, *, act):
    """Half of these strike while the conversation's payment is at the gateway."""
    when = random.choice(["before", "after", None, None])
    with run.world.bank.holding(when) if when else nullcontext() as hold:
        if hold:
            await within(_WAIT_SECONDS, lambda: hold.order)
        names = [hold.order and payouts.owner_of(hold.order)] if hold else list(run.active)
        if not names or not (user := run.active.get(random.choice(names))):
            return False
        temporal = run.world.client.temporal
        try:
            found = await temporal.get_workflow_handle(user.chat.workflow_id).describe(
                rpc_timeout=upsets.TIMEOUT
            )
            if found.status != WorkflowExecutionStatus.RUNNING:
                return False
            handle = temporal.get_workflow_handle(found.id, run_id=found.run_id)
            took_effect = await act(run, random, user, handle)
        except RPCError as error:
            run.world.note(f"{user.name} escapes {act.__name__}: {error}")
            return False
        run.world.note(f"{user.name} suffers {act.__name__} (gateway: {when}): {took_effect}")
        await asyncio.sleep(random.uniform(0, 0.5))
        return took_effect


async def fail_receiver(run, random, *, switch):
    """For a few seconds, and for every conversation."""

    def failures():
        return sum(it.startswith(f"failed {switch}") for one in run.world.fleet.workers for it in one.said)

    before = failures()
    run.world.switches.turn_on(switch)
    await asyncio.sleep(random.uniform(1, 4))
    run.world.switches.turn_off(switch)
    return failures() > before


# Each group runs beside the others, this many of its faults at a time.
GROUPS = [
    (
        2,
        {
            f"{number.name} {step or 'at random'}": partial(signal_worker, number=number, step=step)
            for number in (signal.SIGKILL, signal.SIGSTOP)
            for step in (None, *STEPS)
        }
        | {
            "SIGTERM at random": partial(signal_worker, number=signal.SIGTERM, step=None),
            "verdict against a paused worker": overrule_paused_worker,
        },
    ),
    (2, {"starved reads": starve_reads, "starved writes": starve_writes}),
    (
        2,
        {
            "verdict against a running call": overrule_running_call,
            "verdict on a lost cancellation": resolve_lost_cancellation,
            "authorization revoked": revoke_authorization,
        },
    ),
    (1, {"Temporal restart": restart_temporal, "PostgreSQL restart": restart_postgres}),
    (
        2,
        {
            "reply dropped": drop_reply,
            "payment after the timeout": partial(outlive_timeout, when="before"),
            "reply after the timeout": partial(outlive_timeout, when="after"),
        },
    ),
    (
        2,
        {
            "Gemini 429": partial(fail_model, replies=[gemini.rate_limited(0.5)]),
            "Gemini 5xx": partial(fail_model, replies=[gemini.http(status) for status in (500, 503, 504)]),
            "repeated message": repeat_message,
            "repeated signal": repeat_signal,
        },
    ),
    (
        2,
        {
            "workflow cancel": partial(upset_workflow, act=upsets.cancel),
            "workflow terminate": partial(upset_workflow, act=upsets.terminate),
            "workflow reset": partial(upset_workflow, act=upsets.reset),
            "workflow ID reuse": partial(upset_workflow, act=upsets.reuse_id),
        },
    ),
    (
        1,
        {
            "receiver down": partial(fail_receiver, switch=receiver.DOWN),
            "receiver's reply lost": partial(fail_receiver, switch=receiver.FORGETFUL),
        },
    ),
]
KINDS = tuple(kind for _, group in GROUPS for kind in group)
