"""One worker's day, as its port and a real Prometheus tell it. Gemini is a stand-in."""

import asyncio
import json
import re
import socket
import string
from contextlib import suppress
from datetime import timedelta
from types import SimpleNamespace

import httpx2
import psutil
import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from temporalio import activity
from temporalio.worker import ActivityInboundInterceptor, Interceptor

from surecall import ConfirmationRefused, Principal, Rejected, Retry
from surecall.activities.runtime import try_again
from surecall.api.errors import ConfigurationError
from surecall.devserver.processes import Child, free_port
from surecall.telemetry.metrics import CODES_PER_TOOL
from surecall.testing import call, faults
from surecall.testing.harness import harness
from tests.helpers.bank import Bank
from tests.helpers.waiting import until
from tests.telemetry.prometheus import MONITORING, prometheus_program

CODES = ["NO_ORDER_123", *(f"NO_{letter}" for letter in string.ascii_uppercase[: CODES_PER_TOOL + 2])]


class Twice(Interceptor):
    """Loses the result of every activity once, after its work is committed, so that Temporal repeats it."""

    def intercept_activity(self, next):
        class Forgetful(ActivityInboundInterceptor):
            async def execute_activity(self, input):
                result = await super().execute_activity(input)
                if activity.info().attempt == 1 and activity.info().workflow_id.endswith("/twice"):
                    raise try_again("LOST", 0)
                return result

        return Forgetful(next)


def troubled_agent():
    agent = Bank().agent("troubled")
    once, briefly = Retry(attempts=1), timedelta(milliseconds=50)

    @agent.read(authorize=lambda ctx: True)
    async def refuse(code: str) -> str:
        """Refuses with any code."""
        raise Rejected(code, "No.")

    @agent.read(authorize=lambda ctx: True, timeout=briefly, retry=Retry(attempts=2, backoff=timedelta(0)))
    async def hang() -> str:
        """Never answers."""
        await asyncio.Event().wait()

    @agent.write(retry=once)
    async def vanish(order_id: str) -> str:
        """May or may not have worked."""
        raise ConnectionResetError

    @agent.write(resource="order:{order_id}", parallel=True, compensate=lambda order_id: None)
    async def reserve(order_id: str) -> str:
        """Reserves A, and nothing else."""
        if order_id != "A":
            raise Rejected("SOLD_OUT", "None is left.")
        return "reserved"

    return agent


async def live_a_day(surecall):
    note = call("add_note", order_id="A", note="n")
    surecall.gemini.script(
        call("get_order", order_id="A", colour="red"),
        call("get_order", order_id="A"),
        [note, note, call("prepare_refund", order_id="B", amount=15)],
        "Refunded $999.",
    )
    chat = surecall.chat("support", "twice")
    (card,) = (await chat.send("Refund B", message_id="m1")).confirmations
    with pytest.raises(ConfirmationRefused):
        await surecall.chat("support", "twice", principal=Principal(tenant="acme", user="u2")).confirm(
            card.id
        )
    await chat.confirm(card.id)
    await surecall.client.temporal.get_workflow_handle(chat.workflow_id).terminate()
    await chat.send("Refund B", message_id="m1")
    await surecall.client.records.feedback("support", "twice", "m1", principal=chat.principal, right=False)

    surecall.gemini.script(
        faults.empty(),
        [call("invented_1"), call("invented_2"), call("hang"), *(call("refuse", code=it) for it in CODES)],
        [call("reserve", order_id="A"), call("reserve", order_id="B")],
        call("vanish", order_id="A"),
        faults.no_credit(),
    )
    await surecall.chat("troubled").send("Try everything")
    with pytest.raises(ConfirmationRefused):
        await surecall.chat("no such agent").confirm("cf_1")


@pytest.fixture(scope="module")
async def day(temporal_server, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("metrics"), free_port()
    async with harness(temporal_server.address, f"sqlite:///{folder}/surecall.db") as surecall:
        surecall.interceptors = [Twice()]
        agents = [Bank().agent(), troubled_agent()]
        async with surecall.worker(agents, metrics_port=port, sweep_seconds=1), httpx2.AsyncClient() as http:
            await live_a_day(surecall)
            samples = []

            def total(name, **labels):
                wanted = [it for it in samples if it.name == f"surecall_{name}"]
                return sum(it.value for it in wanted if labels.items() <= it.labels.items())

            def by(label, name, **labels):
                values = {it.labels[label] for it in samples if it.name == f"surecall_{name}"}
                return {it: count for it in values if (count := total(name, **labels, **{label: it}))}

            async def has_caught_up():
                page = (await http.get(f"http://127.0.0.1:{port}/metrics")).text
                samples[:] = [it for family in text_string_to_metric_families(page) for it in family.samples]
                return total("unknown_writes") and total("feedback_total")

            await until(has_caught_up)
            audit = [event async for event in surecall.client.records.audit(tenant="acme")]
            yield SimpleNamespace(port=port, samples=samples, total=total, by=by, audit=audit, http=http)


def test_a_turn_whose_every_activity_ran_twice_is_counted_once(day):
    def by(label, name, **labels):
        return day.by(label, name, agent="support", **labels)

    assert by("status", "turns_total") == {"answered": 1}
    assert day.total("turn_rounds_sum", agent="support") == 4
    assert by("tool", "calls_total", outcome="OK") == {"get_order": 1, "add_note": 2, "prepare_refund": 1}
    assert by("tool", "tool_duration_seconds_count") == {"get_order": 1, "add_note": 1, "prepare_refund": 1}
    assert by("tool", "duplicate_writes_blocked_total") == {"add_note": 1}
    assert by("state", "writes_total") == {"in_flight": 2, "succeeded": 2}
    assert by("fate", "confirmations_total") == {"shown": 1, "approved": 1}
    assert by("reason", "refusals_total") == {"wrong_user": 1}
    assert by("kind", "answer_flags_total")["amount"] == 1
    assert by("verdict", "feedback_total") == {"wrong": 1}


def test_tokens_and_cost_are_those_of_the_audit_trail(day):
    spent = [row.detail["spent"] for row in day.audit if row.event == "turn"]
    assert day.total("tokens_total") == sum(it["tokens"] for it in spent) > 0
    assert day.total("cost_dollars_total") == pytest.approx(sum(float(it["dollars"]) for it in spent))
    assert day.total("cost_dollars_total") > 0
    assert day.total("reply_tokens_total", agent="support") == day.total("tokens_total", agent="support")


def test_a_correction_is_no_first_pass(day):
    assert day.by("valid", "first_pass_calls_total", tool="get_order") == {"false": 1}
    assert day.by("valid", "first_pass_calls_total", tool="prepare_refund") == {"true": 1}


def test_each_kind_of_trouble_has_its_figure(day):
    assert day.by("code", "model_failures_total") == {"empty_reply": 1, "no_credit": 1}
    assert day.by("status", "turns_total", agent="troubled") == {"stopped": 1}
    assert day.by("tool", "tool_timeouts_total") == {"hang": 2}
    assert day.by("outcome", "calls_total", tool="hang") == {"TIMEOUT": 1}
    assert day.by("outcome", "calls_total", tool="reserve") == {"OK": 1, "SOLD_OUT": 1}
    assert day.by("result", "compensations_total") == {"undone": 1}
    assert day.by("agent", "unknown_writes") == {"troubled": 1}
    assert day.by("agent", "unknown_write_age_seconds").keys() == {"troubled"}


def test_labels_are_bounded_and_name_nobody(day):
    assert day.by("outcome", "calls_total", tool="(unknown)") == {"UNKNOWN_TOOL": 2}
    codes = day.by("outcome", "calls_total", tool="refuse")
    assert (codes.pop("OTHER"), len(codes)) == (3, CODES_PER_TOOL)
    assert day.by("agent", "refusals_total", reason="unknown_conversation") == {"(unknown)": 1}
    values = {value for sample in day.samples for value in sample.labels.values()}
    assert not values & {"acme", "u1", "u2", "twice", "invented_1", "NO_ORDER_123", "no such agent"}


def test_the_port_is_on_loopback(day):
    listening = [it.laddr for it in psutil.Process().net_connections() if it.status == psutil.CONN_LISTEN]
    assert [address.ip for address in listening if address.port == day.port] == ["127.0.0.1"]


async def test_a_port_in_use_is_explained(surecall):
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(ConfigurationError, match="its own SURECALL_METRICS_PORT"),
    ):
        async with surecall.worker(Bank().agent(), metrics_port=taken.getsockname()[1]):
            pass


def rules():
    return yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"][0]["rules"]


def queries():
    """Each query of the dashboard and the rules, with the text that shows its labels."""
    for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
        for target in panel.get("targets", ()):
            query = re.sub(r"\$__\w+", "5m", target["expr"]).replace("$agent", ".*")
            yield query, target.get("legendFormat", "")
    for rule in rules():
        yield rule["expr"], " ".join(rule["annotations"].values())


def test_every_metric_and_label_in_the_dashboard_and_the_rules_exists(day):
    for query, text in queries():
        grouped = {it for by in re.findall(r"\b(?:by|on) \((.*?)\)", query) for it in by.split(", ")}
        assert set(re.findall(r"{{ ?(?:\$labels\.)?(\w+) ?}}", text)) <= grouped, query
        selectors = re.findall(r"(surecall_\w+)(?:{(.*?)})?", query, re.DOTALL)
        assert selectors
        for name, matchers in selectors:
            series = [it.labels for it in day.samples if it.name == name]
            assert series, name
            assert set(re.findall(r"(\w+)[=!]", matchers)) <= series[0].keys(), query
            for label, value in re.findall(r'(\w+)="(.*?)"', matchers):
                assert value in {it[label] for it in series}, query
        own = {label for it in day.samples if it.name == selectors[0][0] for label in it.labels}
        assert grouped <= own, query


async def test_prometheus_scrapes_the_worker_loads_the_rules_and_runs_every_query(day, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(MONITORING / "alerts.yml")],
        "scrape_configs": [{"job_name": "sc", "static_configs": [{"targets": [f"127.0.0.1:{day.port}"]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))

    async def ask(path, **parameters):
        response = await day.http.get(f"http://{address}/api/v1/{path}", params=parameters)
        return response.raise_for_status().json()["data"]

    async def answered_turns():
        with suppress(httpx2.HTTPError):
            return (await ask("query", query='sum(surecall_turns_total{status="answered"})'))["result"]

    async def healthy_rules():
        (group,) = (await ask("rules"))["groups"]
        return all(rule["health"] == "ok" for rule in group["rules"]) and group["rules"]

    program = await asyncio.to_thread(prometheus_program, "prometheus")
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with Child([program, *options], cwd=tmp_path, log=tmp_path / "log"):
        assert [it["value"][1] for it in await until(answered_turns)] == ["1"]
        assert [rule["name"] for rule in await until(healthy_rules)] == [rule["alert"] for rule in rules()]
        for query, _ in queries():
            assert (await ask("query", query=query))["resultType"] == "vector"
