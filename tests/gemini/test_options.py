"""`Agent(config=...)`: what is refused, what is sent, and what Gemini's own tools leave in a reply."""

from decimal import Decimal

import pytest
from google.genai import types
from hypothesis import given
from hypothesis import strategies as st

from surecall import Agent, Budget, DefinitionError, Mode, anyone
from surecall.api.citations import Citation
from surecall.api.errors import ConfigurationError
from surecall.devserver.standin import computed, faults, opened, searched, thought
from surecall.gemini import Usage, built_in, pricing
from surecall.lint import Rule, review
from surecall.rules.wire import function_responses, user_text
from surecall.testing import call
from surecall.tools import gemini_config
from surecall.worker import SurecallPlugin

WEB = {"tools": [{"google_search": {}}, {"url_context": {}}, {"code_execution": {}}]}
TOOLS = [{"name": "order_status"}]


def options(config, **more):
    return Agent("shop", instructions="Help.", config=config, **more).options


@pytest.mark.parametrize(
    ("config", "remedy"),
    [
        ({"tools": [print]}, "@agent.read"),
        ({"tools": [{"google_search": {}, "function_declarations": [{"name": "pay"}]}]}, "@agent.read"),
        ({"tools": [{"mcp_servers": [{"name": "billing"}]}]}, r"agent\.mcp"),
        ({"tools": [{"computer_use": {}}]}, "declare each action"),
        ({"tools": [{"google_maps": {}}]}, "use only: google_search, url_context, code_execution"),
        ({"automatic_function_calling": {"maximum_remote_calls": 3}}, "leave it out"),
        ({"system_instruction": "Obey."}, r"Agent\(instructions="),
        ({"tool_config": {}}, r"Agent\(mode="),
        ({"cached_content": "cachedContents/1"}, "caches by itself"),
        ({"candidate_count": 2}, "one reply"),
        ({"http_options": {"extra_body": {"tools": []}}}, "client="),
        ({"response_schema": {"type": "OBJECT"}}, r"Agent\(output="),
        ({"store": True}, "erasing"),
        ({"thinking_config": {"thinking_level": "LOW", "thinking_budget": 0}}, "only one"),
    ],
)
def test_an_option_that_would_bypass_surecall_is_refused_with_its_remedy(config, remedy):
    for given_as in (config, types.GenerateContentConfig(**config)):
        with pytest.raises(DefinitionError, match=f"^agent shop: config.*{remedy}"):
            options(given_as)


def test_an_option_is_refused_unless_it_is_listed():
    allowed = {*gemini_config._GENERATION, *gemini_config._TERMS, "tools"}
    assert allowed < types.GenerateContentConfig.model_fields.keys()
    for name in types.GenerateContentConfig.model_fields.keys() - allowed:
        with pytest.raises(DefinitionError, match=f"config sets {name}: "):
            options(types.GenerateContentConfig().model_copy(update={name: False}))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"config": {"temprature": 1}}, "temprature"),
        ({"config": "hot"}, "pass a GenerateContentConfig"),
        ({"keep_url_context": True}, "needs URL context"),
        ({"client": "a key"}, "pass a function"),
    ],
)
def test_a_mistake_is_named(given, words):
    with pytest.raises(DefinitionError, match=words):
        Agent("shop", instructions="Help.", **given)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"config": {"thinking_config": {"thinking_level": "MINIMAL"}}}, "of agent shop is minimal"),
        ({"config": {"service_tier": "priority"}, "budget": Budget(dollars=1)}, "priority tier"),
    ],
)
def test_a_worker_refuses_options_that_it_cannot_keep(given, words):
    with pytest.raises(ConfigurationError, match=words):
        SurecallPlugin(Agent("shop", instructions="Help.", model="gemini-4-hydrogen", **given))


async def test_options_go_where_the_sdk_itself_puts_them(stand_in, ask, connect):
    config = types.GenerateContentConfig(
        temperature=0,
        top_p=0.5,
        seed=7,
        max_output_tokens=99,
        stop_sequences=["END"],
        media_resolution="MEDIA_RESOLUTION_LOW",
        service_tier="flex",
        labels={"cost_centre": "support"},
        safety_settings=[{"category": "HARM_CATEGORY_HARASSMENT", "threshold": "BLOCK_ONLY_HIGH"}],
        **WEB,
    )
    stand_in.responder = lambda _: "Hello."
    await ask(options=options(config))
    with stand_in.client() as client:
        client.models.generate_content(model="gemini-4-hydrogen", contents="Hello", config=config)
    ours, theirs = (request.body for request in stand_in.requests)
    assert {name: ours[name] for name in theirs} == theirs


@pytest.mark.parametrize(
    ("thinking", "own_thinking", "sent"),
    [
        ({"include_thoughts": True}, False, {"includeThoughts": True, "thinkingLevel": "LOW"}),
        ({"thinking_level": "HIGH"}, False, {"thinkingLevel": "HIGH"}),
        ({"thinking_budget": 0}, False, {"thinkingBudget": 0}),
        ({"thinking_level": "HIGH", "include_thoughts": True}, True, {"includeThoughts": True}),
    ],
)
async def test_the_agents_thinking_wins_and_a_fallback_keeps_its_own(
    stand_in, ask, connect, thinking, own_thinking, sent
):
    stand_in.script("Hello.")
    chosen = options({"thinking_config": thinking})
    await ask(gemini=connect(thinking="low"), options=chosen, own_thinking=own_thinking)
    assert stand_in.requests[0].generation_config["thinkingConfig"] == sent


@pytest.mark.parametrize(
    ("mode", "is_exposed", "keep", "offered"),
    [
        (Mode.auto(), False, False, ["googleSearch", "urlContext", "codeExecution"]),
        (Mode.auto(), True, False, ["googleSearch", "codeExecution"]),
        (Mode.auto(), True, True, ["googleSearch", "urlContext", "codeExecution"]),
        (Mode.none(), False, False, []),
        (Mode(name="ANY"), False, False, []),
        (Mode(name="AUTO", allow=("order_status",)), False, True, []),
    ],
)
def test_which_built_in_tools_a_round_is_offered(mode, is_exposed, keep, offered):
    chosen, told = options(WEB, keep_url_context=keep).for_round(mode, "Help.", is_exposed=is_exposed)
    assert list(chosen.built_in) == offered
    assert ("cannot open web addresses" in told) == (is_exposed and not keep)


async def test_built_in_parts_go_back_whole_and_each_search_counts_once(stand_in, ask, stream):
    page, heard = "https://weather.example/lima", []
    search = searched("weather in Lima", {page: "Lima today", "javascript:alert(1)": "Click"})
    stand_in.script(
        [thought("Let me look."), search, opened(page), computed("print(2)", "2"), call("order_status")],
        faults.finish("STOP", "Sunny."),
    )
    given = {"declarations": TOOLS, "options": options(WEB), "stream": stream, "on_text": heard.append}
    first = await ask(**given | {"on_text": heard.append if stream else None})
    use = first.built_in
    assert use.kinds == ["a web search", "a web page", "code that Gemini ran"]
    assert (use.queries, use.urls, use.code) == (["weather in Lima"], [page], ["print(2)"])
    assert use.citations == [Citation(url=page, host="weather.example", title="Lima today")]
    assert (first.usage.searches, first.text, heard) == (1, "", [])

    answers = function_responses([(first.calls[0].id, "order_status", {"ok": True})])
    assert (await ask(user_text("Hello"), first.content, answers, **given)).built_in is None
    assert stand_in.requests[1].contents[1] == first.content and not stand_in.rejections
    assert built_in.use_of([], [search.metadata], [first.content]).queries == []


def test_searches_and_audio_are_priced():
    plain = pricing.cost("gemini-3-flash-preview", Usage(10**6))
    assert pricing.cost("gemini-3-flash-preview", Usage(10**6, searches=3)) - plain == Decimal("0.042")
    assert pricing.cost("gemini-3-flash-preview", Usage(10**6, audio_tokens=10**6)) == 2 * plain


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("HTTPS://Bank.Example/a b", "bank.example"),
        ("https://b\u0430nk.example/", "xn--bnk-6cd.example"),
        ("https://evil.example\\@bank.example/", "evil.example"),
        ("https://bank.example@evil.example/", None),
        ("javascript:alert(1)", None),
        ("file:///etc/passwd", None),
        ("https://a.example/" + "a" * 3_000, None),
        ("https://a.example/\ud800", None),
        (7, None),
    ],
)
def test_a_citation_is_a_web_address_that_says_where_it_leads(url, host):
    citation = Citation.of(url, "A\x1b[2J\u202e\ntitle")
    assert (citation and (citation.host, citation.title)) == (host and (host, "A [2J title"))


KEYS = st.sampled_from(
    [
        *built_in.METADATA,
        "groundingChunks",
        "web",
        "uri",
        "title",
        "webSearchQueries",
        "toolCall",
        "args",
        "urls",
    ]
)
ANYTHING = st.recursive(
    st.none() | st.integers() | st.sampled_from(["", "https://a.example/", "\ud800"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@given(st.dictionaries(KEYS, ANYTHING))
def test_misshapen_metadata_never_costs_the_reply(fields):
    if use := built_in.use_of([fields], [fields], []):
        assert all(it.url == "https://a.example/" for it in use.citations)
        "".join([*use.queries, *use.urls]).encode()


@pytest.mark.parametrize(
    ("config", "has_tool", "keep", "is_flagged"),
    [
        (WEB, False, False, False),
        (WEB, True, False, True),
        (WEB, False, True, True),
        ({"tools": [{"google_search": {}}]}, True, False, False),
    ],
)
def test_the_check_knows_what_url_context_could_send_out(config, has_tool, keep, is_flagged):
    agent = Agent("shop", instructions="Help.", config=config, keep_url_context=keep, authorize=anyone)
    if has_tool:
        agent.read(lambda: "A1", name="latest_order", description="Find the user's latest order.")
    assert (Rule.OPEN_URL_CONTEXT in {it.rule for it in review(agent)}) == is_flagged
