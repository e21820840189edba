// The signed-in console: the bar at the top, the lists that outlive a page, and the page that the URL names.

import { bannersView } from "./banners.js";
import { ConversationList } from "./chat/list.js";
import { Outboxes } from "./conversation/outbox.js";
import { h } from "./lib/dom.js";
import { icon } from "./lib/icons.js";
import { currentRoute, link } from "./lib/route.js";
import { drawNow, focusOn, redraw } from "./lib/screen.js";
import { pause, poll } from "./lib/waiting.js";
import { button, iconButton } from "./lib/widgets.js";
import { get, hasToken } from "./net/api.js";
import { Listing } from "./net/listing.js";
import { Resource } from "./net/resource.js";
import { Queues } from "./operator/queues.js";
import { resetPanes } from "./panes.js";
import { searchBox } from "./search/box.js";
import { SECTIONS } from "./sections.js";
import { switchTheme } from "./theme.js";

const POLL_MS = { staff: 10_000, user: 30_000 };
const LOGO = import.meta.resolve("../icon.svg");

export class Shell {
  #leaving = new AbortController();
  #lastPlaces = {};
  #lastNoticed = null;

  constructor(me, signal, signOut) {
    Object.assign(this, { me, signal, signOut });
    this.sections = Object.keys(SECTIONS).filter((name) => SECTIONS[name].isFor?.(me) ?? me.operator);
    this.approvals = new Listing(signal, "approvals");
    this.controls = new Resource(signal, () => get("operator/controls"));
    this.conversations = new Listing(signal, "conversations");
    this.conversationList = new ConversationList(this);
    this.everybodys = new Listing(signal, "operator/conversations");
    this.queues = new Queues(signal);
    this.outboxes = new Outboxes(signal, () => this.#refresh());
    this.#open();
    addEventListener("hashchange", () => this.#navigate(), { signal });
    for (const [section, source] of this.#sources()) if (section !== this.section) source.refresh();
    const every = POLL_MS[me.roles.length ? "staff" : "user"];
    pause(every, signal).then(() => poll(every, signal, () => this.#refresh()));
  }

  /** The link to the page that is open. */
  get place() {
    const [section, ...rest] = currentRoute();
    return link(this.section, ...(section === this.section ? rest : []));
  }

  /** Reads the lists again if `listing` shows the open conversation otherwise than its `timeline` does. */
  noticeChange(listing, timeline) {
    const standing = (it) => [it.workflow_id, it.handed_off, it.active_at, it.has_open_card].join();
    const has_open_card = timeline.turns().at(-1)?.status === "awaiting_confirmation";
    const now = standing({ ...timeline.record, has_open_card });
    if (now === this.#lastNoticed) return;
    this.#lastNoticed = now;
    if (listing.items?.some((it) => standing(it) === now)) return;
    listing.refresh();
    if (this.me.operator) this.queues.refresh();
  }

  /** Shows another page in place of this one, which Back then skips. */
  replace(href) {
    history.replaceState(null, "", href);
    this.#open();
  }

  /** What the tabs and the banners show on every page, by the section that reads it when it opens. */
  #sources() {
    const { approvals, queues, controls } = this;
    return Object.entries({ approvals, ...(this.me.operator && { inbox: queues, controls }) });
  }

  #refresh() {
    return Promise.all([...this.#sources().map(([, source]) => source.refresh()), this.page.refresh?.()]);
  }

  #open() {
    const [section, ...rest] = currentRoute();
    this.#leaving.abort();
    this.#leaving = new AbortController();
    this.section = this.sections.includes(section) ? section : "chat";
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
    if (this.section === "chat") this.#lastPlaces.chat = this.place;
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
        this.sections.length > 1 &&
          h(
            "nav.sections",
            { "aria-label": "Sections" },
            this.sections.map((name) => this.#tab(name)),
          ),
        me.operator && searchBox("in-bar"),
        h("p.who", null, h("bdi", null, me.user), " · ", h("bdi", null, me.tenant)),
        iconButton("theme", "Switch between light and dark", { onclick: switchTheme }),
        hasToken() && iconButton("leave", "Sign out", { onclick: this.signOut }),
      ),
      bannersView(this),
      this.page.view(),
    ];
  }

  #tab(name) {
    const { label, symbol, count } = SECTIONS[name];
    if (!symbol) return null;
    const waiting = count?.(this);
    return h(
      "a",
      {
        href: this.#lastPlaces[name] ?? link(name),
        "aria-current": name === this.section ? "page" : null,
        title: label,
      },
      icon(symbol),
      h("span.label", null, label),
      waiting && waiting !== "0" && h("span.count", null, waiting, h("span.unseen", null, " waiting")),
    );
  }
}

export const brand = () => h("p.brand", null, h("img", { src: LOGO, alt: "" }), h("span", null, "Surecall"));
