"""What a write returns when its provider has accepted it, and will say later how it ended."""

from dataclasses import KW_ONLY, dataclass
from datetime import timedelta

from pydantic import ValidationError

from surecall.api.errors import DefinitionError
from surecall.api.validation import NAME, require_duration


@dataclass(frozen=True, slots=True)
class Pending:
    """Returned by a write, a commit or a reconciler: the provider has accepted it, and it is not over."""

    reference: str
    """The provider's ID for it, by which `records.settle` finds the write."""
    within: timedelta
    """Without word from the provider for this long, the write becomes `unknown`."""
    _: KW_ONLY
    blocks: bool = True
    """Whether other writes to the resource are refused meanwhile.

    Pass False only where your own records show the money as gone already.
    """

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "reference", NAME.validate_python(self.reference))
        except ValidationError:
            raise DefinitionError("Pending's reference must be 1 to 200 printable characters") from None
        require_duration("within", self.within)
        if not isinstance(self.blocks, bool):
            raise DefinitionError("blocks must be True or False")
