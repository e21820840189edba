from dataclasses import dataclass
from typing import Annotated

import pytest
from pydantic import BaseModel

from surecall import DefinitionError, Pending, Reference
from surecall.tools.reference_place import reference_place

Id = Annotated[str, Reference]


class Transfer(BaseModel):
    id: Id | None


@dataclass
class Receipt:
    order: str
    transfer: Transfer
    earlier: "Receipt | None" = None


@pytest.mark.parametrize(
    ("returns", "result", "reference"),
    [
        (Id, "tr_1", "tr_1"),
        (Annotated[int, Reference], 7, "7"),
        (Transfer, Transfer(id="tr_1"), "tr_1"),
        (Transfer, Transfer(id=None), None),
        (Transfer, "not a transfer", None),
        (Receipt, Receipt("o1", Transfer(id="tr_1")), "tr_1"),
        (Receipt, {"order": "o1", "transfer": {"id": "tr_1"}}, "tr_1"),
        (str, "tr_1", None),
        (dict, {"id": "tr_1"}, None),
    ],
)
def test_only_what_is_marked_is_taken_for_the_reference(returns, result, reference):
    assert reference_place(returns | Pending).read(result) == reference
    assert reference_place(returns) is None


def test_two_marks_are_refused():
    class Both(BaseModel):
        payout: Id
        charge: Id

    with pytest.raises(DefinitionError, match="charge and payout are marked Reference"):
        reference_place(Both | Pending)
