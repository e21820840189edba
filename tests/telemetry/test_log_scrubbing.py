import io
import logging
import traceback

import pytest

from surecall.telemetry.log_scrubbing import scrub_logs

WORD = "hunter" + "2"


@pytest.fixture
def log():
    """A child logger, and what a handler added to its parent after `scrub_logs` receives."""
    scrub_logs()
    scrub_logs()
    handler = logging.StreamHandler(stream := io.StringIO())
    records = []
    handler.addFilter(lambda record: records.append(record) or True)
    parent = logging.getLogger("scrubbed")
    parent.addHandler(handler)
    yield parent.getChild("tool"), stream, records
    parent.removeHandler(handler)


@pytest.mark.parametrize(
    "call",
    [
        (f"100% sure: password={WORD}",),
        ("try %d, password=%s", 1, WORD),
        ("sent %s", {"body": {"password": WORD}}),
        ("sent %(password)s", {"password": WORD}),
        ("failed: %r", ValueError(f"api_key={WORD}")),
        (ValueError(f"api_key={WORD}"),),
    ],
)
def test_messages_and_arguments_are_scrubbed(log, call):
    logger, stream, records = log
    logger.warning(*call, extra={"headers": {"Authorization": WORD}})
    assert "[redacted]" in stream.getvalue()
    assert WORD not in stream.getvalue() + repr(vars(records[0]))


def test_tracebacks_are_scrubbed_for_every_kind_of_formatter(log):
    logger, stream, records = log
    try:
        raise RuntimeError("gateway failed") from ValueError(f"postgresql://u1:{WORD}@db/shop")
    except RuntimeError:
        logger.exception("refund failed")
    for text in (stream.getvalue(), "".join(traceback.format_exception(*records[0].exc_info))):
        assert "RuntimeError: gateway failed" in text
        assert WORD not in text


def test_arguments_keep_their_places_and_types(log):
    logger, _, records = log
    logger.warning("%s %s %d", "GET", f"/orders?token={WORD}", 200)
    assert records[0].args == ("GET", "/orders?token=[redacted]", 200)


def test_a_scrubbed_number_still_prints(log):
    logger, stream, _ = log
    logger.warning("charged %d", int("4111" + "1111" * 3))
    logger.warning("entered %(pin)04d", {"pin": 4821})
    assert stream.getvalue() == "charged ****1111\nentered [redacted]\n"
