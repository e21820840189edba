// What waits for an operator. The inbox draws these lists, and its tab counts them.

import { INCIDENTS } from "../conversation/wording.js";
import { titleOf, whoseView } from "../ledger/rows.js";
import { h } from "../lib/dom.js";
import { exactly, since, when } from "../lib/format.js";
import { badge } from "../lib/widgets.js";
import { Listing } from "../net/listing.js";
import { row } from "../panes.js";
import { staffLink, writeLink } from "./links.js";

// Without `counts`, every item is counted. Those that count must come first in their list.
const QUEUES = [
  { title: "Unknown writes and incidents", route: "operator/writes", rowOf: writeRow },
  { title: "Handoffs", route: "operator/handoffs", rowOf: handoffRow, counts: (it) => it.awaits_answer },
  {
    title: "Pending at a provider",
    route: "operator/writes",
    query: { state: "pending" },
    rowOf: pendingRow,
    counts: () => false,
  },
];

export class Queues {
  constructor(signal) {
    this.all = QUEUES.map((it) => ({
      counts: () => true,
      ...it,
      listing: new Listing(signal, it.route, it.query),
    }));
  }

  refresh() {
    return Promise.all(this.all.map(({ listing }) => listing.refresh()));
  }

  /** How many things wait, as text. Null until that is known. */
  get waiting() {
    if (this.all.some(({ listing }) => !listing.items)) return null;
    const total = this.all.flatMap(({ listing, counts }) => listing.items.filter(counts)).length;
    const hasMore = this.all.some(({ listing, counts }) => listing.hasMore && counts(listing.items.at(-1)));
    return `${total}${hasMore ? "+" : ""}`;
  }
}

function writeRow(write) {
  return row(
    writeLink(write.key),
    [titleOf(write), write.being_retried && badge("plain", "Retrying")],
    whoseView(write, when(write.claimed_at)),
    ...write.incidents.map((it) => h("b", { title: INCIDENTS[it][0] }, INCIDENTS[it][0])),
  );
}

function pendingRow(write) {
  return row(
    writeLink(write.key),
    [titleOf(write), badge("plain", since(write.claimed_at))],
    whoseView(write, write.deadline && `due ${when(write.deadline)}`),
  );
}

function handoffRow(handoff, me) {
  const { awaits_answer, waiting_since, preview, reason, taken_by } = handoff;
  const waited = h("time", { title: exactly(waiting_since) }, `Waiting ${since(waiting_since)}`);
  const holder =
    taken_by === me.user ? "With you" : taken_by ? ["With ", h("bdi", null, taken_by)] : "Unassigned";
  return row(
    staffLink(handoff),
    [h("bdi", null, handoff.user), awaits_answer ? badge("warn", waited) : badge("plain", "Answered")],
    preview && h("bdi.preview", null, preview),
    [h("b", null, holder), reason && [" · ", h("bdi", { title: reason }, reason)]],
  );
}
