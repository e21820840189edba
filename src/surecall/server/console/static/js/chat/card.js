// Confirmation cards, requests for approval, and the ledger's receipts.

import {
  APPROVED,
  CARD_STATES,
  statement,
  stateOf,
  withWarnings,
  WRITE_HINTS,
} from "../conversation/wording.js";
import { now } from "../lib/clock.js";
import { h } from "../lib/dom.js";
import { countdown, exactly } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { focusOn, redraw } from "../lib/screen.js";
import { button, fields } from "../lib/widgets.js";
import { isArmed, isDeliberate } from "./arming.js";

const URGENT_SECONDS = 30;
let tick = null;

export function cardView(session, card) {
  const chosen = session.decisionOn(card)?.body.approve;
  return planView(session, card, card.state, chosen, (approve) => session.decide(card, approve));
}

/** A request that waits for its own user, as after an edit by staff. */
export function requestCardView(session, request) {
  return planView(session, request, "pending", chosenFor(session, request), decider(session, request));
}

/** Undefined unless a decision on the request is under way. */
const chosenFor = ({ deciding }, { id }) => [true, false].find((it) => deciding.doing === `${id} ${it}`);

const decider = (session, request) => async (approve) => {
  await session.decideRequest(request, approve);
  // Its card has gone, and the focus with it.
  if (document.activeElement === document.body) focusOn(".thread");
};

function planView(session, card, stored, chosen, decide) {
  const msLeft = Date.parse(card.expires_at) - now();
  const state = stored === "pending" && msLeft <= 0 && chosen === undefined ? "expired" : stored;
  const [tone, symbol, title] = CARD_STATES[state];
  const isOpen = state === "pending";
  const choice = chooser(card.id, chosen, decide);
  const plan = [card.warnings?.map(warningView), fields(card.plan)];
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
      h("span", null, isOpen && !session.isOwn ? "Waiting for the user's approval" : title),
      isOpen && timer(card, msLeft),
    ),
    h("p.summary", { dir: "auto" }, card.summary),
    // Warnings are about the decision, so they are put away with the plan.
    isOpen ? plan : h("details", null, h("summary", null, "Plan"), plan),
    isOpen &&
      session.isOwn &&
      h(
        "div.choices",
        { "data-decides": card.id },
        choice("", false, "Decline", "Declining"),
        choice("primary", true, "Approve", "Approving"),
      ),
  );
}

export const warningView = (text) => h("p.warning", { role: "note" }, icon("alert"), text);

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

function chooser(id, chosen, decide) {
  return (classes, approve, label, underWay) => {
    const onclick = (click) => {
      if (!isDeliberate(id, click)) return;
      // The buttons are about to go, and the focus would be lost with them.
      click.currentTarget.closest(".card").focus({ preventScroll: true });
      decide(approve);
    };
    const off = chosen !== undefined || !isArmed(id);
    return button(classes, { off, onclick }, chosen === approve ? [icon("spinner"), underWay] : label);
  };
}

/** The receipt of a write that is with staff, or that they have approved and that has not started. */
export function requestView(session, request) {
  const choice = chooser(request.id, chosenFor(session, request), decider(session, request));
  const withdrawal =
    session.isOwn &&
    h("div", { "data-decides": request.id }, choice("small", false, "Withdraw the request", "Withdrawing"));
  return request.state === "approved"
    ? receipt(request.write, APPROVED, "Nothing is done yet. The outcome will appear here.", withdrawal)
    : receipt(request.write, stateOf(request.write), WRITE_HINTS.awaiting_approval, withdrawal);
}

export const receiptView = (write) => receipt(write, stateOf(write), WRITE_HINTS[write.state]);

function receipt(write, [tone, symbol, title], hint, action) {
  return h(
    "section.card.receipt",
    { class: tone, role: "group", "aria-label": `Receipt: ${title}`, tabindex: -1 },
    h(
      "header",
      null,
      icon(symbol),
      h("span", null, title),
      h("small", { title: write.key }, "From the ledger"),
    ),
    h("p.summary", { dir: "auto" }, statement(write.summary)),
    hint && h("p.hint", null, hint),
    write.reason && h("p.reason", null, "Staff wrote: ", h("bdi", null, write.reason)),
    fields(write.receipt),
    action,
  );
}
