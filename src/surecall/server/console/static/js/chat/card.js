// Confirmation cards, and the ledger's receipts.

import { CARD_STATES, statement, withWarnings, WRITE_STATES } from "../conversation/wording.js";
import { now } from "../lib/clock.js";
import { h } from "../lib/dom.js";
import { countdown, exactly } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { redraw } from "../lib/screen.js";
import { button, fields } from "../lib/widgets.js";
import { isArmed, isDeliberate } from "./arming.js";

const URGENT_SECONDS = 30;
let tick = null;

export function cardView(session, card) {
  const decision = session.decisionOn(card);
  const msLeft = Date.parse(card.expires_at) - now();
  const state = card.state === "pending" && msLeft <= 0 && !decision ? "expired" : card.state;
  const [tone, symbol, title] = CARD_STATES[state];
  const isOpen = state === "pending";
  const isOthers = session.asStaff || session.timeline.record.user !== session.me.user;
  return h(
    "section.card",
    {
      key: card.id,
      class: `${tone} ${state}`,
      role: "group",
      "aria-label": `Confirmation: ${withWarnings(card)}`,
      tabindex: -1,
    },
    h(
      "header",
      null,
      icon(symbol),
      h("span", null, isOpen && isOthers ? "Waiting for the user's approval" : title),
      isOpen && timer(card, msLeft),
    ),
    h("p.summary", { dir: "auto" }, card.summary),
    card.warnings?.map((warning) => h("p.warning", { role: "note" }, icon("alert"), warning)),
    isOpen ? fields(card.plan) : h("details", null, h("summary", null, "Plan"), fields(card.plan)),
    isOpen && !isOthers && choices(session, card, decision),
  );
}

function timer(card, msLeft) {
  const seconds = Math.max(Math.ceil(msLeft / 1000), 0);
  clearTimeout(tick);
  tick = setTimeout(redraw, seconds ? msLeft % 1000 : 1000);
  const props = {
    role: "timer",
    class: seconds <= URGENT_SECONDS && "urgent",
    title: exactly(card.expires_at),
  };
  return h("span.timer", props, icon("clock"), `Expires in ${countdown(seconds)}`);
}

function choices(session, card, decision) {
  const choice = (classes, approve, label, underWay) => {
    const onclick = (click) => {
      if (!isDeliberate(card.id, click)) return;
      // The buttons are about to go, and the focus would be lost with them.
      click.currentTarget.closest(".card").focus({ preventScroll: true });
      session.decide(card, approve);
    };
    const isChosen = decision?.body.approve === approve;
    const off = Boolean(decision) || !isArmed(card.id);
    return button(classes, { off, onclick }, isChosen ? [icon("spinner"), underWay] : label);
  };
  return h(
    "div.choices",
    { "data-decides": card.id },
    choice("", false, "Decline", "Declining"),
    choice("primary", true, "Approve", "Approving"),
  );
}

export function receiptView(write) {
  const [tone, symbol, title] = WRITE_STATES[write.state];
  return h(
    "section.card.receipt",
    { class: tone, role: "group", "aria-label": `Receipt: ${title}` },
    h(
      "header",
      null,
      icon(symbol),
      h("span", null, title),
      h("small", { title: write.key }, "From the ledger"),
    ),
    h("p.summary", { dir: "auto" }, statement(write.summary)),
    write.state === "unknown" &&
      h("p.hint", null, "It may have gone through, so do not repeat it. The outcome will appear here."),
    fields(write.receipt),
  );
}
