// How much of each limit is used.

import { h } from "../lib/dom.js";
import { decimal } from "../lib/format.js";
import { badge, bar, button } from "../lib/widgets.js";
import { Listing } from "../net/listing.js";
import { readingView } from "../panes.js";

const NEARLY_FULL = 0.8;
const SPANS = [
  ["day", 86_400],
  ["hour", 3_600],
  ["minute", 60],
  ["second", 1],
];

export class Limits extends Listing {
  constructor(signal) {
    super(signal, "operator/limits");
  }

  view() {
    const { items } = this;
    const byName = Map.groupBy(items ?? [], (total) => total.name);
    return h(
      "section.panel.limits",
      { key: "limits", "aria-label": "Limits" },
      h("h2", null, "Limits"),
      readingView(this),
      items?.length === 0 && h("p.none", null, "A limit appears here once a write has counted towards it."),
      [...byName].map(([name, totals]) => limitView(name, totals)),
      this.hasMore && button("small more", { onclick: () => this.more() }, "Show more"),
    );
  }
}

function limitView(name, totals) {
  return h(
    "section.limit",
    { key: name, "aria-label": name },
    h("header", null, h("h3", null, name), h("span.hint", null, windowOf(totals[0].window_seconds))),
    h("ul", null, totals.toSorted((one, other) => shareOf(other) - shareOf(one)).map(totalView)),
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
