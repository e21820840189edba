// How much of each limit is used.

import { h } from "../lib/dom.js";
import { decimal } from "../lib/format.js";
import { badge, bar, button, submitting } from "../lib/widgets.js";
import { get } from "../net/api.js";
import { Listing } from "../net/listing.js";
import { Resource } from "../net/resource.js";
import { readingView } from "../panes.js";

const NEARLY_FULL = 0.8;
const SPANS = [
  ["day", 86_400],
  ["hour", 3_600],
  ["minute", 60],
  ["second", 1],
];

/** Each limit has pages of its own, or one with thousands of users would hide the others. */
export class Limits extends Resource {
  #totals = new Map();
  #subject = "";

  constructor(signal) {
    super(signal, () => this.#read());
  }

  async #read() {
    const names = await get("operator/limits/names");
    for (const name of names.filter((it) => !this.#totals.has(it)))
      this.#totals.set(name, new Listing(this.signal, "operator/limits", this.#queryFor(name)));
    await Promise.all(names.map((name) => this.#totals.get(name).refresh()));
    return names;
  }

  #queryFor(name) {
    return { name, subject: this.#subject };
  }

  #find(typed) {
    this.#subject = typed.trim();
    for (const [name, listing] of this.#totals) listing.filter(this.#queryFor(name));
  }

  #searchView() {
    return h(
      "form.search",
      { key: "search", onsubmit: submitting(({ target }) => this.#find(target.elements.subject.value)) },
      h("input", {
        name: "subject",
        type: "search",
        placeholder: "Exact ID of a user or payee",
        "aria-label": "Find the totals of a user or payee",
        autocapitalize: "off",
        autocomplete: "off",
        spellcheck: "false",
        oninput: ({ target }) => target.value || this.#find(""),
      }),
    );
  }

  view() {
    const names = this.value;
    return h(
      "section.panel.limits",
      { key: "limits", "aria-label": "Limits" },
      h("h2", null, "Limits"),
      readingView(this),
      names?.length === 0 && h("p.none", null, "A limit appears here once a write has counted towards it."),
      names?.length > 0 && this.#searchView(),
      names?.map((name) => limitView(name, this.#totals.get(name))),
    );
  }
}

function limitView(name, listing) {
  const totals = listing.items ?? [];
  return h(
    "section.limit",
    { key: name, "aria-label": name },
    h(
      "header",
      null,
      h("h3", null, name),
      totals.length > 0 && h("span.hint", null, windowOf(totals[0].window_seconds)),
    ),
    readingView(listing),
    listing.items?.length === 0 && listing.query.subject && h("p.none", null, "No total has that ID."),
    h("ul", null, totals.toSorted((one, other) => shareOf(other) - shareOf(one)).map(totalView)),
    listing.hasMore && [
      button("small more", { onclick: () => listing.more() }, "Show more"),
      h("p.hint", null, "These are not all, and a fuller one may be among the rest."),
    ],
  );
}

function windowOf(seconds) {
  if (seconds === null) return "Counts for ever";
  const [unit, length] = SPANS.find(([, it]) => seconds % it === 0) ?? SPANS.at(-1);
  return `In the last ${seconds === length ? unit : `${seconds / length} ${unit}s`}`;
}

// Only for the bar and the order. The figures keep every digit.
const shareOf = ({ used, maximum }) => (maximum === null ? 0 : Number(maximum) ? used / maximum : 1);

function totalView(total) {
  const { subject, used, maximum, refuses_past } = total;
  const share = shareOf(total);
  const isRefusing = refuses_past !== null && Number(used) >= Number(refuses_past);
  return h(
    "li.figure",
    { class: isRefusing ? "bad" : share >= NEARLY_FULL ? "warn" : "accent" },
    h(
      "p",
      null,
      h("bdi", null, subject ?? "Erased"),
      share >= 1 && (isRefusing ? badge("bad", "Full") : badge("warn", "More needs approval")),
      h("span", null, h("b", null, decimal(used)), maximum !== null && ` of ${decimal(maximum)}`),
    ),
    maximum !== null && bar({ value: Math.min(share, 1) }),
  );
}
