"""Where a write's result has the provider's ID for it. A reply that is lost takes its `Pending` with it."""

from collections.abc import Mapping
from uuid import UUID

from surecall.base_models import Record


class ReferencePlace(Record):
    """Of a write whose return type includes `Pending`."""

    path: tuple[str, ...] | None = None
    """Empty for the result itself, and None where nothing is marked `Reference`."""

    def read(self, result: object) -> str | None:
        """From a result as it was returned, or from its JSON."""
        if self.path is None:
            return None
        for name in self.path:
            result = result.get(name) if isinstance(result, Mapping) else getattr(result, name, None)
        is_id = isinstance(result, str | int | UUID) and not isinstance(result, bool)
        return str(result) or None if is_id else None
