// The notes that stand above every page.

import { Draft } from "./conversation/draft.js";
import { h } from "./lib/dom.js";
import { icon } from "./lib/icons.js";
import { link } from "./lib/route.js";
import { addressOf } from "./net/api.js";
import { staffLink } from "./operator/links.js";

// Each takes the shell, and gives any number of banners.
const SOURCES = [undelivered];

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
