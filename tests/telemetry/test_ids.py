"""Trace IDs where nobody traces, and counting only what is committed."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from prometheus_client import CollectorRegistry

from surecall.api.errors import ConfigurationError
from surecall.api.messages import Address, Message
from surecall.journal.entries import DecisionRefused, Subject
from surecall.request_scope import Scope, parent_of
from surecall.store import journal
from surecall.telemetry import spans
from surecall.telemetry.export import exporting_spans
from surecall.telemetry.scraping import Shared
from surecall.testing import call
from surecall.testing.harness import USER
from tests.helpers.bank import Bank
from tests.helpers.database import on_each_database

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@on_each_database
async def test_an_operators_verdict_keeps_the_turns_trace_id_and_clears_the_gauge(surecall):
    agent = Bank().agent()

    @agent.write
    async def vanish(order_id: str) -> str:
        """May or may not have worked."""
        raise ConnectionResetError

    surecall.gemini.script(
        call("vanish", order_id="A"), "Unknown.", call("get_order", order_id="A"), "A", "B"
    )
    chat, records = surecall.chat(agent), surecall.client.records
    async with surecall.worker(agent):
        traced = Message(principal=USER, message_id="m1", text="Go", traceparent=f"00-{TRACE}-{'1' * 16}-01")
        (write,) = (await chat.deliver(traced)).writes
        await chat.send("No trace", message_id="m2")
        await chat.deliver(Message(principal=USER, message_id="m3", text="Garbled", traceparent="00-zz"))
    registry = CollectorRegistry()
    shared = Shared([agent], registry)

    async def unknown_writes():
        await surecall.database.read(shared.refresh)
        return registry.get_sample_value("surecall_unknown_writes", {"agent": "support"})

    assert await unknown_writes() == 1
    await records.resolve(write.key, tenant="acme", succeeded=False, by="ops1", reason="Not there")
    assert await unknown_writes() == 0

    rows = [row async for row in records.audit(tenant="acme")]
    assert rows[-1].detail["by"] == "ops1"
    (first,), (second,), (third,) = (
        {row.trace_id for row in rows if row.message_id == name} for name in ("m1", "m2", "m3")
    )
    assert first == TRACE
    assert len({first, second, third}) == 3
    assert all(parent_of(f"00-{derived}-{'1' * 16}-01") for derived in (second, third))


async def test_observers_hear_only_of_commits_and_cannot_fail_them(surecall, caplog):
    address, heard = Address(agent="a", tenant="acme", conversation_id="c"), []
    surecall.database.observers += [lambda events: 1 / 0, heard.extend]

    def append(tx, outcome):
        journal.append(tx, DecisionRefused(about=Subject(address, None), outcome=outcome))
        if outcome == "rolled back":
            raise LookupError

    with pytest.raises(LookupError):
        await surecall.database.write(append, "rolled back")
    await surecall.database.write(append, "kept")
    assert [event.outcome for event in heard] == ["kept"]
    assert "Telemetry failed" in caplog.text


@given(st.text("0a-fZ\n", max_size=60) | st.from_regex(r"00-[01]{32}-[01]{16}-0[01]\n?", fullmatch=True))
def test_a_header_is_taken_whole_or_ignored(header):
    if parent := parent_of(header):
        assert "-".join(["00", *parent]) == header
        assert int(parent.trace_id, 16) and int(parent.span_id, 16)


def test_derived_traces_obey_the_sampler_and_a_turn_is_kept_whole(monkeypatch):
    provider = TracerProvider(sampling.ParentBasedTraceIdRatio(0.25))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)

    def is_kept(number):
        with spans.activity(Scope("surecall/a/t/c", f"m{number}", tool="t"), "read", 1) as span:
            return span.is_recording()

    kept = list(map(is_kept, range(200)))
    assert 30 < sum(kept) < 70
    assert kept == list(map(is_kept, range(200)))


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318", "OTEL_SDK_DISABLED": "TRUE"},
        {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318", "OTEL_TRACES_EXPORTER": "none"},
    ],
)
def test_nothing_is_exported_unless_asked_for(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with exporting_spans():
        assert not spans.is_on()


@pytest.mark.parametrize(
    ("exporter", "protocol", "remedy"),
    [
        ("otlp", "grpc", "pip install opentelemetry-exporter-otlp-proto-grpc"),
        ("otlp", "http/json", "Choose http/protobuf or grpc"),
        ("otpl", "", "Set OTEL_TRACES_EXPORTER to"),
    ],
)
def test_an_exporter_that_cannot_be_had_is_explained(exporter, protocol, remedy, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", exporter)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
    with pytest.raises(ConfigurationError, match=remedy), exporting_spans():
        pass
