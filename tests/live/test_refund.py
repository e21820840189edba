"""The shop's refund on the real Gemini service. It costs a few requests."""

from decimal import Decimal

import pytest

from tests.helpers.commands import Dev, payments


@pytest.mark.live
def test_gemini_takes_a_refund_from_question_to_receipt(tmp_path):
    with Dev(cwd=tmp_path) as dev:
        output = dev.finish("My headphones arrived scratched. Please refund 10 dollars of ORD_123 now.", "y")

    assert "NOT Gemini" not in output
    assert "The turn stopped" not in output
    [payment] = payments(dev.state)
    assert (payment.order_id, payment.amount) == ("ORD_123", Decimal(10))
    assert "support> " in output.partition(payment.id)[2]
