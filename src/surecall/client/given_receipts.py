"""A receipt that an operator or a provider gives, as the ledger keeps it until a worker has shaped it."""

import secrets

from surecall.api.errors import LedgerError
from surecall.base_models import Json, JsonObject
from surecall.store.sealed import Exact
from surecall.tools.results import Shaper, to_json


def receipt_fields(receipt: Json) -> JsonObject:
    if receipt is None:
        return {}
    shaped = Shaper(None).shape(receipt, secrets.token_hex(16))
    if shaped.files:
        raise LedgerError("An operator's receipt cannot hold a file. Give the file's name or address.")
    if shaped.problem:
        raise LedgerError(f"The receipt cannot be stored. {shaped.problem}")
    return {"raw": shaped.raw, "exact": Exact(value=to_json(receipt)), "awaits_view": True}
