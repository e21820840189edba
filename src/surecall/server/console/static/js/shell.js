// The signed-in console: the bar at the top, the lists that outlive a page, and the page that the URL names.

import { ChatPage } from "./chat/page.js";
import { h } from "./lib/dom.js";
import { icon } from "./lib/icons.js";
import { currentRoute, link } from "./lib/route.js";
import { drawNow, focusOn, redraw } from "./lib/screen.js";
import { poll } from "./lib/waiting.js";
import { button, iconButton } from "./lib/widgets.js";
import { hasToken } from "./net/api.js";
import { Listing } from "./net/listing.js";
import { everybodys, InboxPage } from "./operator/inbox.js";
import { MeasuresPage } from "./operator/measures.js";
import { resetPanes } from "./panes.js";
import { switchTheme } from "./theme.js";

const INBOX_POLL_MS = 10_000;
const LOGO = import.meta.resolve("../icon.svg");
const SECTIONS = {
  chat: { Page: ChatPage, label: "Chat", symbol: "chat" },
  inbox: { Page: InboxPage, label: "Inbox", symbol: "inbox" },
  measures: { Page: MeasuresPage, label: "Measures", symbol: "chart" },
};

export class Shell {
  conversations = new Listing("conversations");
  everybodys = everybodys();
  handoffs = new Listing("operator/conversations", { handed_off: true });
  unknownWrites = new Listing("operator/writes");
  #leaving = new AbortController();
  #lastPlaces = {};
  #lastNoticed = null;

  constructor(me, signal, signOut) {
    Object.assign(this, { me, signal, signOut });
    this.#open();
    addEventListener("hashchange", () => this.#navigate(), { signal });
    if (me.operator)
      poll(INBOX_POLL_MS, signal, () => Promise.all([this.refreshInbox(), this.page.refresh?.()]));
  }

  refreshInbox() {
    return Promise.all([this.handoffs.refresh(), this.unknownWrites.refresh()]);
  }

  /** Reads the lists again if `listing` shows the open conversation otherwise than its `record` does. */
  noticeChange(listing, record) {
    const standing = (it) => `${it.workflow_id} ${it.handed_off}`;
    if (standing(record) === this.#lastNoticed) return;
    this.#lastNoticed = standing(record);
    if (listing.items?.some((it) => standing(it) === standing(record))) return;
    listing.refresh();
    if (this.me.operator) this.refreshInbox();
  }

  /** How many things wait for an operator, as text. Null until that is known. */
  get waiting() {
    const lists = [this.handoffs, this.unknownWrites];
    if (lists.some((list) => !list.items)) return null;
    return `${lists[0].items.length + lists[1].items.length}${lists.some((list) => list.hasMore) ? "+" : ""}`;
  }

  #open() {
    const [section, ...rest] = currentRoute();
    this.#leaving.abort();
    this.#leaving = new AbortController();
    this.section = this.me.operator && Object.hasOwn(SECTIONS, section) ? section : "chat";
    const { Page, label } = SECTIONS[this.section];
    const signal = AbortSignal.any([this.signal, this.#leaving.signal]);
    resetPanes("main");
    this.page = new Page(this, section === this.section ? rest : [], signal);
    document.title = `${label} · Surecall`;
    redraw();
  }

  #navigate() {
    this.#open();
    drawNow();
    // The link that led here may have gone, or be hidden on a phone.
    if (!document.activeElement.checkVisibility() || document.activeElement === document.body)
      focusOn(".pane.main");
  }

  view() {
    const { me } = this;
    if (this.section === "chat") this.#lastPlaces.chat = link("chat", ...currentRoute().slice(1));
    return [
      h(
        "header.top",
        null,
        button(
          "skip",
          { onclick: () => focusOn(".composer textarea, .pane.main:not(:has(.composer))") },
          "Skip to the content",
        ),
        brand(),
        me.operator &&
          h(
            "nav.sections",
            { "aria-label": "Sections" },
            Object.keys(SECTIONS).map((name) => this.#tab(name)),
          ),
        h("p.who", null, h("bdi", null, me.user), " · ", h("bdi", null, me.tenant)),
        iconButton("theme", "Switch between light and dark", { onclick: switchTheme }),
        hasToken() && iconButton("leave", "Sign out", { onclick: this.signOut }),
      ),
      this.page.view(),
    ];
  }

  #tab(name) {
    const { label, symbol } = SECTIONS[name];
    const waiting = name === "inbox" && this.waiting !== "0" && this.waiting;
    return h(
      "a",
      { href: this.#lastPlaces[name] ?? link(name), "aria-current": name === this.section ? "page" : null },
      icon(symbol),
      h("span.label", null, label),
      waiting && h("span.count", null, waiting, h("span.unseen", null, " waiting")),
    );
  }
}

export const brand = () => h("p.brand", null, h("img", { src: LOGO, alt: "" }), h("span", null, "Surecall"));
