"""An imported history, sound and text, and citations, as the official client has them."""

from surecall.testing import searched
from surecall.testing.harness import USER
from tests.helpers.sample_files import wav
from tests.server.agui.pages import file_part, user


async def test_a_thread_goes_on_from_its_history_with_files_and_gets_its_sources(endpoint, page):
    past = [{"role": "user", "text": "Earlier"}, {"role": "assistant", "text": "Noted"}]
    await endpoint.surecall.client.records.import_history("support", page.thread, past, principal=USER)
    await page.run()
    assert page.shown == ["Earlier", "Noted"]

    endpoint.surecall.gemini.script([searched("strike", {"https://news.example/": "News"}), "It is over."])
    events = await page.run(
        user([file_part(wav(), "voice", "audio"), file_part(b"a,b", "t.csv", "document")])
    )
    (cited,) = [it["value"] for it in events if it.get("name") == "surecall.citations"]
    assert cited["messageId"] == page.messages[-1]["id"]
    assert cited["citations"] == events[-1]["result"]["citations"] != []

    *before, files, answer = (await page.reloaded()).shown
    assert (before, answer) == (["Earlier", "Noted"], "It is over.")
    assert [it["type"] for it in files] == ["audio", "document"]
