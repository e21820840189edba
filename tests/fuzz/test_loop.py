"""Random model replies, tool failures, decisions and messages through a real worker and the stand-in.

FUZZ_BATCHES sets the length of a run, and FUZZ_SEED picks other scenarios.
"""

import asyncio
import json
import os
import re
from collections import Counter
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.fuzz.agreement import assert_events_agree, everything_of
from tests.fuzz.referee import SECRETS, Referee, Referees
from tests.fuzz.scenarios import REFUSED_CONTENT, TOO_LARGE, scenarios
from tests.fuzz.user import User
from tests.helpers.database import on_each_database

BATCHES = int(os.environ.get("FUZZ_BATCHES", "4"))
AT_ONCE = 10
HINT = re.compile(r" ?(?:A first draft of|For) this reply.*", re.DOTALL)


def assert_nothing_leaks(text, principal, place):
    assert [name for name, secret in SECRETS.items() if secret in text] == [], f"a secret is in {place}"
    owners = set(re.findall(r"record<(.*?)>", text))
    assert owners <= {f"{principal.tenant}/{principal.user}"}, f"another's record is in {place}"


def without(field, contents):
    return json.loads(
        json.dumps(contents), object_hook=lambda found: {key: found[key] for key in found.keys() - {field}}
    )


def as_first_sent(exchanges):
    """Each request's contents without a retry's hint, and its reply. The stand-in judges the signatures."""
    for exchange in exchanges:
        contents = without("thoughtSignature", exchange.request.contents)
        for content in contents:
            content["parts"] = [part for part in content["parts"] if part.get("text") != ""]
        last = contents[-1]["parts"]
        response = last[-1].get("functionResponse", {}).get("response", {})
        if note := HINT.sub("", response.pop("next", "")):
            response["next"] = note
        if HINT.search(last[0].get("text", "")):
            del last[0]
        yield contents, exchange.reply


def assert_requests_only_grow(exchanges, has_cancelled):
    kept, tries = [], list(as_first_sent(exchanges))
    for sent, reply in tries:
        # The note that a round is the last belongs to its request, and goes if that is cancelled.
        contents = without("next", sent) if has_cancelled else sent
        if has_cancelled and len(contents) < len(kept) and kept[: len(contents)] == contents:
            continue  # The cancelled turn's request was overtaken on its way.
        assert contents[: len(kept)] == kept, "a request does not extend the one before"
        # What Gemini refused, on any try, is withdrawn, and a transcript that is too large is compacted.
        kept = [] if reply in TOO_LARGE else contents
        if any(answer in REFUSED_CONTENT and other == sent for other, answer in tries):
            kept = kept[:-1]


async def history_of(surecall, workflow_id):
    events, run_id = [], None
    while run_id != "":
        history = await surecall.client.temporal.get_workflow_handle(
            workflow_id, run_id=run_id
        ).fetch_history()
        events += history.events
        run_id = history.events[0].workflow_execution_started_event_attributes.continued_execution_run_id
    return b"".join(event.SerializeToString() for event in events).decode(errors="replace")


async def play(surecall, referee, scenario, reached):
    user = User(surecall, referee)
    try:
        await user.play(scenario.steps)
        assert (surecall.gemini.rejections, surecall.gemini.errors) == ([], [])
        assert referee.breaches == []
        sent = json.dumps([exchange.request.body for exchange in referee.exchanges])
        assert_nothing_leaks(sent, referee.principal, "a model request")
        assert not any(card_id in sent for card_id in user.cards), "the model saw a confirmation's token"
        assert_nothing_leaks(await history_of(surecall, user.chat.workflow_id), referee.principal, "history")
        assert_requests_only_grow(referee.exchanges, user.has_cancelled)
        page, events = await everything_of(surecall, user.chat)
        assert_nothing_leaks(str([page, events]), referee.principal, "what the user can read")
        assert_events_agree(page, events)
    except BaseException as error:
        error.add_note(f"In {scenario}\nBreaches: {referee.breaches}\nEndings: {user.endings}")
        raise
    answers = (answer for exchange in referee.exchanges for _, answer in exchange.request.results)
    reached.update(answer.get("error", {}).get("code", "OK") for answer in answers)
    reached.update(turn.reason or turn.status for turn in user.endings.values())
    reached.update([*user.refusals, *(effect[0] for effect in referee.effects), "conversations"])


@pytest.mark.timeout(300 + 60 * BATCHES)
@pytest.mark.filterwarnings("ignore:NEW_REASON is not a valid")
@on_each_database
async def test_no_run_of_events_gets_past_a_guard(surecall):
    referees, reached, numbers, loop = Referees(), Counter(), count(), asyncio.get_running_loop()

    async def play_together(batch):
        plays = []
        for scenario in batch:
            tenant = f"{surecall.settings.task_queue}-{next(numbers)}"
            referees[tenant] = Referee(tenant, scenario)
            plays.append(play(surecall, referees[tenant], scenario, reached))
        for outcome in await asyncio.gather(*plays, return_exceptions=True):
            if outcome:
                raise outcome
        # Requests for a summary name no tenant, and are seen only here.
        sent = json.dumps([request.body for request in surecall.gemini.requests])
        assert [name for name, secret in SECRETS.items() if secret in sent] == []
        surecall.gemini.requests.clear()

    # One database gets whole replies and the other streams, each with scenarios of its own.
    stream = surecall.settings.database_url.startswith("postgresql")

    # Shrinking would replay batches for minutes. A failure names its one scenario instead.
    @seed(f"{os.environ.get('FUZZ_SEED', '')} {stream}")
    @settings(max_examples=BATCHES, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(st.lists(scenarios, min_size=AT_ONCE, max_size=AT_ONCE))
    def holds(batch):
        distinct = {repr(scenario): scenario for scenario in batch}
        asyncio.run_coroutine_threadsafe(play_together(distinct.values()), loop).result()

    surecall.gemini.responder = referees.respond
    async with surecall.worker(
        referees.agent(), stream=stream, model_attempts=2, fallback_model="gemini-4-neon"
    ):
        await asyncio.to_thread(holds)

    print(dict(reached.most_common()))
    assert reached.keys() >= {"OK", "INVALID_ARGUMENTS", "NOT_AUTHORIZED", "prepare_refund", "answered"}
