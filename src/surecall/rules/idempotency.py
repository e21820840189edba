"""Idempotency keys and lock names. Stored ledgers depend on these exact hashes."""

import hashlib
import json

from surecall.base_models import Json


def fingerprint(*parts: Json) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def message_intent(
    tenant: str, tool: str, workflow_id: str, message_id: str, arguments: str, user: str | None
) -> str:
    """One write for each user message and set of arguments. Up to 0.2.0, intents name no user."""
    return fingerprint("message", tenant, tool, workflow_id, message_id, arguments, *filter(None, [user]))


def business_intent(tenant: str, tool: str, business_key: str, agent: str | None = None) -> str:
    """One write for each business key, whichever conversation asks. `agent` parts tools of one name."""
    return fingerprint("business", tenant, tool, business_key, *filter(None, [agent]))


def undo_intent(key: str) -> str:
    return fingerprint("undo", key)


def step_intent(key: str, name: str) -> str:
    return fingerprint("step", key, name)


def idempotency_key(intent: str, generation: int) -> str:
    # 35 characters: payment providers cap a key's length, some of them below 40.
    return f"sc_{fingerprint(intent, generation)}"


def resource_lock(tenant: str, resource: str) -> str:
    return fingerprint("resource", tenant, resource)


def call_lock(tenant: str, tool: str, arguments: str, user: str | None) -> str:
    """For a write that names no resource. Up to 0.2.0, these name no user."""
    return fingerprint("call", tenant, tool, arguments, *filter(None, [user]))


def running_lock(key: str) -> str:
    """Held by each attempt that goes on after the ledger has stopped waiting for it."""
    return fingerprint("running", key)


def telling_lock(key: str) -> str:
    """Held while `on_settled` runs for the write."""
    return fingerprint("telling", key)


def concurrency_lock(agent: str, tool: str) -> str:
    return fingerprint("concurrency", agent, tool)


def private_lock(key: str) -> str:
    """Nobody else wants it. It marks a write as open, and keeps none off its resource."""
    return fingerprint("private", key)


def limit_bucket(tenant: str, name: str, values: list[str]) -> str:
    return fingerprint("limit", tenant, name, values)


def reference(tenant: str, given: str) -> str:
    """A provider's reference in the form that is searched, and that outlasts an erasure."""
    return fingerprint("reference", tenant, given)


def requester(tenant: str, user: str) -> str:
    return fingerprint("requester", tenant, user)
