// The user's conversations, with those that so far exist only in this tab.

import { Draft } from "../conversation/draft.js";
import { waitsForUser } from "../conversation/wording.js";
import { h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { link } from "../lib/route.js";
import { redraw } from "../lib/screen.js";
import { badge } from "../lib/widgets.js";
import { addressOf, conversationPath } from "../net/api.js";
import { Listing } from "../net/listing.js";
import { listView, row } from "../panes.js";

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

export class ConversationList {
  #sought = "";
  /** Every conversation, while a search needs more than the list has loaded. Titles are sealed, so SQL cannot. */
  #whole = null;
  #searching = null;

  constructor(shell) {
    this.shell = shell;
  }

  view() {
    const { conversations, me } = this.shell;
    const sought = folded(this.#sought.trim());
    const source = this.#whole ?? conversations;
    const all = this.#entries();
    const found = all.filter(({ title, id }) => folded(title).includes(sought) || folded(id) === sought);
    const rowOf = ({ agent, id, title, at, mark }) =>
      row(
        link("chat", agent, id),
        [h("bdi", null, title), mark],
        [at && when(at), me.agents.length > 1 && agent].filter(Boolean).join(" · "),
      );
    const oninput = ({ target }) => this.#seek(target.value);
    const label = "Search by title";
    return [
      all.length > 0 &&
        h(
          "div.filter",
          { role: "search" },
          h("input", {
            type: "search",
            placeholder: label,
            "aria-label": label,
            value: this.#sought,
            oninput,
          }),
        ),
      listView(source, rowOf, sought ? "None found." : "None yet.", {
        items: found.length || source.items ? found : null,
      }),
    ];
  }

  #seek(text) {
    this.#sought = text;
    if (!text.trim()) {
      this.#searching?.abort();
      this.#whole = null;
    } else if (!this.#whole && this.shell.conversations.hasMore) {
      this.#searching = new AbortController();
      const signal = AbortSignal.any([this.shell.signal, this.#searching.signal]);
      this.#whole = new Listing(signal, "conversations");
      this.#whole.all();
    }
    redraw();
  }

  /** The server lists by the last turn that has ended, so those with a turn under way are lifted. */
  #entries() {
    const { approvals, conversations, outboxes } = this.shell;
    const asked = (approvals.items ?? [])
      .filter(waitsForUser)
      .map((it) => conversationPath(it.agent, it.conversation_id));
    // The list's own come first, and are the fresher.
    const stored = new Map(
      [...(conversations.items ?? []), ...(this.#whole?.items ?? []), ...(conversations.items ?? [])].map(
        (it) => [conversationPath(it.agent, it.conversation_id), it],
      ),
    );
    const sending = outboxes.all.filter((outbox) => outbox.items.length).map((outbox) => outbox.route);
    const local = [...sending, ...Draft.places()].filter(
      (it) => !stored.has(it) && addressOf(it)?.asStaff === false,
    );
    const entries = [...new Set([...local, ...stored.keys()])].map((route) => {
      const [record, draft] = [stored.get(route), Draft.of(route)];
      const outbox = outboxes.all.find((it) => it.route === route);
      const unsent = outbox?.items.find((item) => item.body.text)?.body.text ?? draft.text;
      return {
        ...addressOf(route),
        title: (record ? record.title : unsent.slice(0, 120)) || "Conversation",
        at: record?.active_at,
        mark: markOf(record, outbox, draft, asked.includes(route)),
        isLifted: !record || record.has_open_card || sending.includes(route),
      };
    });
    return entries.toSorted((one, other) => other.isLifted - one.isLifted);
  }
}

function markOf(record, outbox, draft, isAsked) {
  if (outbox?.heldUp.length) return badge("warn", "Not sent yet");
  if (record?.has_open_card || isAsked) return badge("accent", "To approve");
  return draftMark(draft) || (record?.handed_off && badge("warn", "With staff"));
}

export function draftMark(draft) {
  return !draft.isEmpty && badge("plain", "Draft");
}
