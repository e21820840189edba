// The requests that wait for one of the person's roles, and their own. They need not be an operator.

import { statement, waitsForUser } from "../conversation/wording.js";
import { h } from "../lib/dom.js";
import { exactly, since, when } from "../lib/format.js";
import { link } from "../lib/route.js";
import { badge, emptyState } from "../lib/widgets.js";
import { approvalLink } from "../operator/links.js";
import { backLink, listView, paneHeader, panesView, resetPanes, row } from "../panes.js";
import { RequestReview } from "./review.js";

/** As text. Null until it is known. */
export function countToDecide({ items, hasMore }) {
  return items ? `${items.filter((request) => request.may_decide).length}${hasMore ? "+" : ""}` : null;
}

export class ApprovalsPage {
  constructor(shell, [id], signal) {
    this.shell = shell;
    const back = backLink(link("approvals"), "Back to the approvals", "on-phone");
    if (id) this.detail = new RequestReview(shell, id, back, signal);
    else resetPanes("list");
    shell.approvals.refresh();
  }

  view() {
    const { approvals, me } = this.shell;
    const list = listView(approvals, (request) => requestRow(request, me), "Nothing waits for you.");
    return panesView(
      [paneHeader("Approvals"), h("div.scrolls", null, list)],
      this.detail?.view() ?? [h("h1.unseen", null, "Approvals"), this.#nothingOpen()],
    );
  }

  #nothingOpen() {
    const { approvals, me } = this.shell;
    return countToDecide(approvals) === "0"
      ? emptyState(
          "done",
          "Nothing to approve",
          `Requests appear here when they wait for one of your roles: ${me.roles.join(", ")}.`,
        )
      : emptyState(
          "shield",
          "Choose a request",
          "The oldest comes first. Nothing is done until it has all its approvals.",
        );
  }
}

function requestRow(request, me) {
  const { id, summary, requested_by, expires_at } = request;
  return row(
    approvalLink(id),
    h("bdi", { title: summary }, statement(summary)),
    [h("bdi", null, requested_by), ` · expires ${when(expires_at)}`],
    h("span.marks", null, markOf(request, me), request.is_trial && badge("plain", "Only a trial")),
  );
}

function markOf(request, me) {
  const { requested_by, requested_at, may_decide } = request;
  if (requested_by === me.user)
    return waitsForUser(request) ? badge("accent", "To approve") : badge("plain", "Yours");
  if (!may_decide) return badge("good", "You approved");
  return badge("warn", h("time", { title: exactly(requested_at) }, `Waiting ${since(requested_at)}`));
}
