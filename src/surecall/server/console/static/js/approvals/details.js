// What a request for approval says, and how it stands.

import { warningView } from "../chat/card.js";
import { APPROVED, stateOf, waitsForUser } from "../conversation/wording.js";
import { h } from "../lib/dom.js";
import { counted, exactly } from "../lib/format.js";
import { facts, fields } from "../lib/widgets.js";
import { ledgerLink, staffLink } from "../operator/links.js";

/** A tone, an icon and a title. An approved write can still fail, so the write has the last word. */
export function standingOf(request) {
  if (waitsForUser(request)) return ["accent", "person", "Waiting for the user"];
  const isHeld = request.state === "approved" && request.write.state === "awaiting_approval";
  return isHeld ? APPROVED : stateOf(request.write);
}

export function whoIsNext({ state, role, needed }) {
  if (state !== "waiting") return null;
  return role === null ? "the user's approval" : `${counted(needed, "approval")} by the role ${role}`;
}

export function planView({ summary, warnings, over_limits, is_trial, plan }) {
  return [
    h("p.summary", { dir: "auto" }, summary),
    is_trial && warningView("This was requested under a shadow. Approving it only simulates the write."),
    warnings.map(warningView),
    over_limits.length > 0 && warningView(`Approving lets it pass: ${over_limits.join("; ")}.`),
    fields(plan),
  ];
}

export function detailsView(request, me) {
  const { write, agent, conversation_id, approved_by } = request;
  const forOperators = (href, text) => (me.operator ? h("a", { href }, text) : text);
  return h(
    "section.panel.about",
    { "aria-label": "Request" },
    planView(request),
    write.receipt != null && [h("h3", null, "Receipt"), fields(write.receipt)],
    h("h3", null, "Request"),
    facts([
      ["asked by", h("bdi", null, request.requested_by)],
      ["asked", exactly(request.requested_at)],
      ["approved by", approved_by.length ? h("bdi", null, approved_by.join(", ")) : null],
      ["still needs", whoIsNext(request)],
      ["expires", write.state === "awaiting_approval" ? exactly(request.expires_at) : null],
      ["rejected as", write.reason && h("bdi", null, write.reason)],
      ["conversation", forOperators(staffLink(request), `${agent} · ${conversation_id}`)],
      ["ledger key", forOperators(ledgerLink(write.key), h("code", null, write.key))],
    ]),
  );
}
