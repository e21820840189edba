"""The page on languages."""

from dataclasses import asdict

from surecall import Principal
from surecall.rules.sentences import CHINESE, ENGLISH
from surecall.testing import call
from tests.manual.pages import PAGES
from tests.manual.running import runs


@runs(python=["languages.md"])
async def test_each_user_reads_cards_and_lines_in_their_own_language(manual, surecall):
    names = await manual.python("languages.md", "sentences=")
    agent, refund = names["agent"], call("prepare_refund", order_id="A", amount=15)

    async def declined(principal):
        surecall.gemini.script(refund, "OK.")
        chat = surecall.chat(agent, principal=principal)
        (card,) = (await chat.send("Refund A")).confirmations
        return card, (await chat.decline(card.id)).text

    async with surecall.worker(agent):
        for locale, line in (
            ("de", "Nicht erledigt: 15 für A erstatten."),
            ("fr", "Not done: Refund 15 for A."),
        ):
            _, text = await declined(Principal(tenant="acme", user="u1", attributes={"locale": locale}))
            assert text == f"OK.\n{line}"
        surecall.gemini.script(refund, "好的。")
        chat = surecall.chat(agent, principal=names["li"])
        await chat.confirm((await chat.send("退款")).confirmations[0].id)
        card, text = await declined(names["li"])
    assert text == "OK.\n未执行：为订单 A 退款 15 元。"
    assert CHINESE.under_a_minute in card.warnings[0]


def test_the_page_lists_every_sentence():
    page = PAGES["languages.md"].read_text(encoding="utf-8")
    for key, wording in asdict(ENGLISH).items():
        shown = wording if isinstance(wording, str) else "`, `".join(wording)
        assert f"| `{key}` | `{shown}` |" in page
