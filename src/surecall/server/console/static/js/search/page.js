// What a search has found, beside the write, turn or conversation that is open.

import { marksOf, titleOf, whoseView } from "../ledger/rows.js";
import { readTurn, turnView } from "../ledger/turn.js";
import { h } from "../lib/dom.js";
import { counted, when } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { link } from "../lib/route.js";
import { announce } from "../lib/screen.js";
import { button, emptyState } from "../lib/widgets.js";
import { get } from "../net/api.js";
import { Resource } from "../net/resource.js";
import { callsView } from "../operator/calls.js";
import { staffLink } from "../operator/links.js";
import { StaffConversation } from "../operator/staff.js";
import { WriteReview } from "../operator/write.js";
import { backLink, mainHeader, paneHeader, panesView, readingView, resetPanes, row } from "../panes.js";
import { searchBox } from "./box.js";

const LIMITS = [20, 100, 500];
const INCOMPLETE = "Some results may be missing, since the search index is still being built.";
const HOW_TO_SEARCH = [
  "Search by any ID",
  "An order number, a payment ID, a provider's reference, a ledger key, or the ID of an approval, conversation, user or trace. Give it whole, in any letter case.",
];
const CHOOSE = ["Choose a result", "The latest come first. A write opens with its whole story."];
// For each shell, so that the results stay while one after another is opened.
const latest = new WeakMap();

class Search extends Resource {
  limit = LIMITS[0];

  constructor(signal, text) {
    super(signal, () => get("operator/search", { text, limit: this.limit }));
    this.text = text;
  }

  get count() {
    return this.value && this.value.writes.length + this.value.matches.length;
  }

  get nextLimit() {
    return LIMITS.find((it) => it > this.limit);
  }

  more() {
    this.limit = this.nextLimit;
    return this.refresh();
  }
}

class TurnReview {
  constructor(shell, [agent, conversation_id, cursor], back, signal) {
    Object.assign(this, { back, about: { agent, conversation_id, cursor } });
    this.turn = new Resource(signal, () => readTurn(this.about));
    this.turn.refresh();
  }

  view() {
    const { about, turn } = this;
    return [
      mainHeader(
        this.back,
        turn.value?.user ?? "Turn",
        `${about.agent} · ${about.conversation_id}`,
        h("a.button.small", { href: staffLink(about) }, "Open the conversation"),
      ),
      h(
        "div.scrolls",
        { key: Object.values(about).join() },
        h("div.one-turn", null, readingView(turn), turn.value && turnView(turn.value)),
      ),
    ];
  }
}

// What can be open beside the results, and how many parts its address has.
const DETAILS = new Map([
  ["write", [WriteReview, 1]],
  ["turn", [TurnReview, 3]],
  ["conversation", [StaffConversation, 2]],
]);

export class SearchPage {
  detail = null;

  constructor(shell, [text = "", kind, ...address], signal) {
    const [Detail, parts] = DETAILS.get(kind) ?? [];
    const back = backLink(link("search", text), "Back to the results", "on-phone");
    if (address.length === parts) this.detail = new Detail(shell, address, back, signal);
    else resetPanes("list");
    if (latest.get(shell)?.text !== text) latest.set(shell, new Search(shell.signal, text));
    this.search = latest.get(shell);
    if (text && !(this.detail && this.search.value)) this.search.refresh().then(() => this.#announce());
  }

  #announce() {
    if (this.search.value) announce(`${counted(this.search.count, "result")}.`);
  }

  refresh() {
    return Promise.all([this.search.value && this.search.refresh(), this.detail?.session?.refresh()]);
  }

  view() {
    const { detail, search } = this;
    const nothingOpen = [
      h("h1.unseen", null, "Search"),
      emptyState("search", ...(search.count ? CHOOSE : HOW_TO_SEARCH)),
    ];
    return panesView(
      [paneHeader("Search"), h("div.scrolls", null, searchBox("in-page"), search.text && this.#results())],
      detail?.view() ?? nothingOpen,
      detail?.session && callsView(detail.session),
    );
  }

  #results() {
    const { search } = this;
    if (!search.value) return readingView(search);
    const { writes, matches, has_more, is_complete } = search.value;
    const group = (title, items, rowOf) =>
      items.length > 0 &&
      h(
        "section.group",
        { "aria-label": title },
        h("h3", null, title),
        h(
          "ul.rows",
          null,
          items.map((it) => rowOf(it, search.text)),
        ),
      );
    return [
      readingView(search),
      !is_complete && h("p.note.warn", { role: "status" }, icon("clock"), h("span", null, INCOMPLETE)),
      group("Writes", writes, writeRow),
      group(
        "Turns",
        matches.filter((it) => it.cursor),
        matchRow,
      ),
      group(
        "Conversations",
        matches.filter((it) => !it.cursor),
        matchRow,
      ),
      search.count === 0 &&
        h("p.none", null, "Nothing has “", h("bdi", null, search.text), "”. Check that the ID is whole."),
      has_more &&
        (search.nextLimit
          ? button("small more", { onclick: () => search.more() }, "Show more")
          : h("p.none", null, `Only the latest ${search.limit} are shown.`)),
    ];
  }
}

function writeRow(write, text) {
  return row(
    link("search", text, "write", write.key),
    titleOf(write),
    whoseView(write, when(write.claimed_at)),
    h("span.marks", null, marksOf(write)),
  );
}

function matchRow({ agent, conversation_id, cursor, preview, user, at }, text) {
  const place = cursor ? ["turn", agent, conversation_id, cursor] : ["conversation", agent, conversation_id];
  return row(link("search", text, ...place), h("bdi", null, preview ?? conversation_id), [
    h("bdi", null, user),
    ` · ${when(at)} · ${agent}`,
  ]);
}
