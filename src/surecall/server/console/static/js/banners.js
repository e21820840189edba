// The notes that stand above every page.

import { Draft } from "./conversation/draft.js";
import { statement, waitsForUser } from "./conversation/wording.js";
import { h } from "./lib/dom.js";
import { icon } from "./lib/icons.js";
import { link } from "./lib/route.js";
import { addressOf } from "./net/api.js";
import { MODES, scopeOf } from "./operator/controls.js";
import { staffLink } from "./operator/links.js";

// Each takes the shell, and gives any number of banners.
const SOURCES = [controlsInForce, requestsToApprove, undelivered];

export const bannersView = (shell) => SOURCES.map((source) => source(shell));

export function banner(key, tone, text, ...actions) {
  return h(
    "div.note.banner",
    { key, class: tone, role: "status" },
    icon("alert"),
    h("p", null, text),
    actions,
  );
}

function controlsInForce({ controls, section }) {
  return [...Map.groupBy(controls.value?.items ?? [], (control) => control.mode)].map(([mode, on]) => {
    const { tone, state, effect } = MODES[mode];
    const text = [
      h("b", null, `${state}: ${on.map(scopeOf).join("; ")}. `),
      h("span.on-desktop", null, effect),
    ];
    return banner(
      mode,
      tone,
      text,
      section !== "controls" && h("a.button.small", { href: link("controls") }, "Review"),
    );
  });
}

/** The user's own requests that have come back to them, as after an edit. The oldest stands for all. */
function requestsToApprove({ approvals, place }) {
  const hrefOf = ({ agent, conversation_id }) => link("chat", agent, conversation_id);
  const request = approvals.items?.find((it) => waitsForUser(it) && hrefOf(it) !== place);
  if (!request) return null;
  const text = ["A request needs your approval: ", h("bdi", null, statement(request.summary)), "."];
  return banner("request", "accent", text, h("a.button.small", { href: hrefOf(request) }, "Open it"));
}

function undelivered({ outboxes, place }) {
  return outboxes.all.map(({ route, heldUp: [held], refusedTo }) => {
    const { agent, id, asStaff } = addressOf(route);
    const own = asStaff ? staffLink({ agent, conversation_id: id }) : link("chat", agent, id);
    const href = !held && refusedTo === Draft.of("new") ? link("chat") : own;
    if (href === place || !(held || refusedTo?.problem)) return null;
    const text = held
      ? `Your ${held.card ? "decision" : "message"} in another conversation has not been sent yet.`
      : "Something that you sent in another conversation was not accepted.";
    return banner(route, "warn", text, h("a.button.small", { href }, "Open it"));
  });
}
