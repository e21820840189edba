// What the ledger, the search and a write's page say of a write in short.

import { statement, WRITE_STATES } from "../conversation/wording.js";
import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { badge } from "../lib/widgets.js";

export function titleOf({ summary, tool, parent }) {
  return h("bdi", null, parent && "Step: ", summary ? statement(summary) : tool);
}

/** A summary need not say what the write is about, so its resource tells two such writes apart. */
export function whoseView({ resource, user }, time) {
  const parts = [resource, user ?? "erased", time].filter(Boolean);
  return parts.map((it, at) => [at > 0 && " · ", h("bdi", null, it)]);
}

export function marksOf({ state, incidents }) {
  const [tone, symbol, title] = WRITE_STATES[state];
  return [badge(tone, icon(symbol), title), incidents.length > 0 && badge("bad", icon("alert"), "Incident")];
}
