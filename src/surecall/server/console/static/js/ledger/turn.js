// One turn, to be read: what was said, and what the model saw of each call.

import { outputView, standingOf } from "../chat/turn.js";
import { h } from "../lib/dom.js";
import { exactly, words } from "../lib/format.js";
import { badge } from "../lib/widgets.js";
import { conversationPath, get } from "../net/api.js";
import { ledgerLink } from "../operator/links.js";
import { resultsView } from "../operator/results.js";

/** The turn with which a transcript ends at `cursor`, and whose it is. */
export async function readTurn({ agent, conversation_id, cursor }) {
  const { turns, conversation } = await get(conversationPath(agent, conversation_id, true), {
    cursor,
    limit: 1,
  });
  return { ...(turns[0] ?? { entries: [] }), user: conversation.user };
}

/** On the page of the write `key`, only its own call is open. */
export function turnView(turn, key) {
  const entryView = (entry, place) => {
    if (entry.kind === "call") return callView(entry, turn.entries[place - 1], turn, key);
    return entry.kind !== "card" && saidView(entry, turn.user);
  };
  return h("ol.exchange", null, turn.entries.map(entryView));
}

function saidView({ kind, author, text, files = [], at, agent, output }, user) {
  const speakers = { user, assistant: "The assistant", notice: "The application", resolved: "Surecall" };
  return h(
    "li",
    null,
    h(
      "p.said-by",
      null,
      h("b", null, h("bdi", null, agent ?? speakers[kind] ?? `${author} (${words(kind)})`)),
      h("time", { datetime: at }, exactly(at)),
    ),
    outputView(output),
    h("p.words", { dir: "auto" }, text),
    files.map((file) => h("p.hint", null, "File: ", h("bdi", null, file.name))),
  );
}

function callView(call, before, turn, key) {
  const [tone, , label] = standingOf(call, before?.kind === "card" && before, turn);
  return h(
    "li",
    null,
    h(
      "details.call",
      { open: !key || call.ledger_key === key },
      h("summary", null, h("code", null, call.tool), badge(tone, label)),
      h(
        "p.arguments",
        null,
        h("span.unseen", null, "Arguments: "),
        h("code", null, JSON.stringify(call.arguments)),
      ),
      call.view && resultsView(call),
      call.ledger_key &&
        call.ledger_key !== key &&
        h("p.hint", null, h("a", { href: ledgerLink(call.ledger_key) }, "Open its write")),
    ),
  );
}
