"""Idempotency keys and lock names. Stored ledgers depend on these exact hashes."""

import hashlib
import json

from surecall.core.model import Json


def fingerprint(*parts: Json) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def default_intent(tenant: str, tool: str, workflow_id: str, message_id: str, arguments: str) -> str:
    """One write for each user message and set of arguments."""
    return fingerprint("message", tenant, tool, workflow_id, message_id, arguments)


def business_intent(tenant: str, tool: str, business_key: str) -> str:
    """One write for each business key, whichever conversation asks."""
    return fingerprint("business", tenant, tool, business_key)


def undo_intent(key: str) -> str:
    return fingerprint("undo", key)


def idempotency_key(intent: str, generation: int) -> str:
    # 35 characters: payment providers cap a key's length, some of them below 40.
    return f"sc_{fingerprint(intent, generation)}"


def resource_lock(tenant: str, resource: str | None, tool: str, arguments: str) -> str:
    if resource is None:
        return fingerprint("call", tenant, tool, arguments)
    return fingerprint("resource", tenant, resource)


def concurrency_lock(agent: str, tool: str) -> str:
    return fingerprint("concurrency", agent, tool)
