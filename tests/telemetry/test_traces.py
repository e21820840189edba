"""`surecall worker` as a process, exporting real OTLP to a receiver on loopback. Gemini is a stand-in."""

import json
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from surecall import ConfirmationRefused
from surecall.testing import call, faults
from surecall.testing.harness import harness
from tests.helpers.commands import Running
from tests.telemetry.otlp import Receiver


@pytest.fixture(scope="module")
async def story(temporal_server, tmp_path_factory):
    """A refund whose worker is replaced at the card, so that the next replays it; then two more messages."""
    folder = tmp_path_factory.mktemp("traces")
    shutil.copy(Path(__file__).with_name("traced_app.py"), folder)
    async with harness(temporal_server.address, f"sqlite:///{folder}/surecall.db") as surecall:
        with Receiver() as receiver, pytest.MonkeyPatch.context() as patch:
            provider = TracerProvider(resource=Resource({"service.name": "backend"}))
            provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{receiver.url}/v1/traces")))
            backend = provider.get_tracer("backend")
            # The global provider can be set only once, and would then trace every later test.
            patch.setattr(trace, "_TRACER_PROVIDER", provider)
            env = temporal_server.environment | surecall.gemini.environment
            env |= {
                "SURECALL_DATABASE_URL": surecall.settings.database_url,
                "SURECALL_TASK_QUEUE": surecall.settings.task_queue,
                "SURECALL_LOG_FORMAT": "json",
                "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
            }
            surecall.gemini.script(
                call("prepare_refund", order_id="private order"),
                "Private answer.",
                faults.empty(),
                [call("broken", customer="private name"), call("private_invention")],
                "Sorry.",
                "Hello.",
            )
            chat = surecall.chat("till")
            with Running("worker", "traced_app:agent", cwd=folder, env=env) as first:
                first.expect("Serving")
                with backend.start_as_current_span("POST /messages"):
                    (card,) = (await chat.send("Private request", message_id="m1")).confirmations
                assert first.stop(signal.SIGTERM, grace=60) == 0
            with Running("worker", "traced_app:agent", cwd=folder, env=env) as second:
                second.expect("Serving")
                with backend.start_as_current_span("POST /confirm"):
                    (write,) = (await chat.confirm(card.id)).writes
                for _ in range(2):
                    with backend.start_as_current_span("POST /late"), pytest.raises(ConfirmationRefused):
                        await chat.confirm(card.id, decision_id="late")
                with backend.start_as_current_span("POST /more"):
                    await chat.send("Private question", message_id="m2")
                patch.undo()
                await chat.send("From a backend with no tracer", message_id="m3")
                assert second.stop(signal.SIGTERM, grace=60) == 0
            provider.shutdown()
        await surecall.client.temporal.get_workflow_handle(chat.workflow_id).terminate()
        audit = [event async for event in surecall.client.records.audit(tenant="acme")]

    def named(name):
        return next(span for span in receiver.spans if span.name == name)

    def children(parent):
        return [span for span in receiver.spans if (span.trace, span.parent) == (parent.trace, parent.id)]

    return SimpleNamespace(
        spans=receiver.spans,
        sent=b"".join(receiver.bodies),
        named=named,
        children=children,
        audit=audit,
        key=write.key,
        workflow_id=chat.workflow_id,
        log=first.output + second.output,
    )


def test_one_trace_leads_from_the_request_to_its_payment_and_replay_adds_nothing(story):
    (turn,) = story.children(story.named("POST /messages"))
    assert (turn.name, turn.attributes["gen_ai.operation.name"]) == ("invoke_agent till", "invoke_agent")
    steps = story.children(turn)
    assert [(span.name.split()[0], span.attributes.get("surecall.phase")) for span in steps] == [
        ("generate_content", None),
        ("execute_tool", "prepare"),
        ("execute_tool", "commit"),
        ("generate_content", None),
    ]
    (payment,) = story.children(steps[2])
    assert (payment.name, payment.service) == ("POST /refunds", "surecall-worker")
    assert payment.attributes["key"] == steps[2].attributes["surecall.write.key"] == story.key
    assert not any(span.failed for span in steps)


def test_the_confirmation_and_the_commit_lead_to_each_other(story):
    (confirm,) = story.children(story.named("POST /confirm"))
    (pointer,) = story.children(confirm)
    (commit,) = [span for span in story.spans if span.attributes.get("surecall.phase") == "commit"]
    assert (pointer.links, commit.links) == ([commit.id], [confirm.id])


def test_spans_and_audit_rows_share_their_ids(story):
    request = story.named("POST /messages")
    asked, prepared, *_ = story.children(*story.children(request))
    rows = [row for row in story.audit if row.message_id == "m1"]
    assert {row.trace_id for row in rows if row.event != "card_closed"} == {request.trace}
    assert [row.trace_id for row in rows if row.event == "card_closed"] == [
        story.named("POST /confirm").trace
    ]
    model, answered = (next(row for row in rows if row.event == name) for name in ("model", "call"))
    assert asked.attributes["gen_ai.response.id"] == model.response_id
    assert asked.attributes["gen_ai.usage.input_tokens"] == model.detail["usage"]["input_tokens"] > 0
    assert prepared.attributes["gen_ai.tool.call.id"] == answered.call_id


def test_a_decision_repeated_from_another_trace_is_refused_once(story):
    assert [row.trace_id for row in story.audit if row.event == "refusal"] == [
        story.named("POST /late").trace
    ]


def test_a_later_message_has_its_own_trace_with_a_span_for_each_try(story):
    steps = story.children(*story.children(story.named("POST /more")))
    assert [(span.name.split(" gemini")[0], span.attributes.get("error.type")) for span in steps] == [
        ("generate_content", "empty_reply"),
        ("generate_content", None),
        ("execute_tool unknown", "UNKNOWN_TOOL"),
        ("execute_tool broken", "TOOL_FAILED"),
        ("execute_tool broken", "TOOL_FAILED"),
        ("generate_content", None),
    ]
    assert [span.failed for span in steps] == [True, False, True, True, True, False]


def test_a_message_without_a_trace_gets_one_of_its_own(story):
    (trace_id,) = {row.trace_id for row in story.audit if row.message_id == "m3"}
    assert [span.attributes["surecall.message.id"] for span in story.spans if span.trace == trace_id] == [
        "m3"
    ]


def test_no_content_is_exported(story):
    assert b"execute_tool" in story.sent
    assert b"private" not in story.sent.lower()


def test_log_lines_are_json_with_the_same_ids_and_no_secret(story):
    lines = [json.loads(line) for line in story.log.splitlines()]
    (paying,) = [line for line in lines if line["logger"] == "till"]
    payment = story.named("POST /refunds")
    (answered,) = [line for line in lines if line.get("event") == "call" and line["message_id"] == "m1"]
    assert paying == paying | {
        "trace_id": payment.trace,
        "span_id": payment.id,
        "workflow_id": story.workflow_id,
        "message_id": "m1",
        "call_id": answered["call_id"],
        "tool": "prepare_refund",
        "shop": "北京",
    }
    assert "hunter2" not in story.log
    events = [(line["event"], line["trace_id"]) for line in lines if line["logger"] == "surecall.events"]
    assert events == [(row.event, row.trace_id) for row in story.audit]
