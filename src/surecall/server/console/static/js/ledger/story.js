// A write's story: who asked, who approved or edited, each attempt, its steps, and whose word settled it.

import { INCIDENTS, WRITE_STATES } from "../conversation/wording.js";
import { h } from "../lib/dom.js";
import { exactly, words } from "../lib/format.js";
import { fields } from "../lib/widgets.js";
import { ledgerLink } from "../operator/links.js";
import { readingView, row } from "../panes.js";
import { marksOf, titleOf } from "./rows.js";
import { turnView } from "./turn.js";

const FINDINGS = {
  success: "It went through",
  rejection: "It was refused",
  no_effect: "The attempt had no effect",
  doubt: "The outcome became unknown",
  disproof: "It did not go through",
  compensation: "It was undone",
  hold: "It was put aside for approval",
  simulation: "It was only simulated, under a shadow",
  refusal: "It was not made",
  acceptance: "The provider took it on",
  deadline: "The provider's deadline passed",
  return: "It failed or came back",
  step_pending: "A step is pending",
  step_settled: "A step has settled",
  unwinding: "It failed, so its steps are being undone",
  unwound: "Its steps were undone",
};
const APPROVALS = {
  requested: "Approval was requested",
  approved: "Approved",
  edited: "Edited",
  escalated: "Escalated, since nobody decided in time",
  denied: "Rejected",
  withdrawn: "Withdrawn",
  expired: "Not approved in time",
  void: "The request ended without a verdict",
};
const SOURCES = new Map([
  ["tool", "the tool"],
  ["reconciler", "the reconciler"],
  ["provider", "the provider"],
]);

const name = (who) => h("bdi", null, who);
const by = (who) => who && [" by ", name(who)];
export const wordOf = (who, isOperator) => (!isOperator && SOURCES.get(who)) || who;

// Each gives a heading, and what stands under it.
const TELLERS = {
  card_shown: ({ user, detail }) => [["A card was shown to ", name(user)], hint(detail.card?.summary)],
  card_closed: ({ outcome, detail }) => [[`Card ${words(outcome)}`, by(detail.decision?.principal.user)]],
  refusal: ({ user, outcome }) => [["A decision", by(user), ` was refused: ${words(outcome)}`]],
  approval: approvalStory,
  write: findingStory,
  call: ({ outcome }) => [`The model was told: ${words(outcome)}`],
  attempt_failed: ({ outcome }) => [`An attempt failed: ${words(outcome)}`],
  incident: ({ outcome }) => [`Incident: ${INCIDENTS[outcome][0]}`],
  acknowledgement: ({ detail }) => [["The incident was acknowledged", by(detail.by)]],
};

function approvalStory({ outcome, detail }) {
  const { request, role, edit, plan_before } = detail;
  const next = request.role ? `${request.needed} more with the role ${request.role}` : "the user who asked";
  return [
    [APPROVALS[outcome], by(detail.by), detail.by && role && ` (${role})`],
    edit &&
      h(
        "div.change",
        null,
        h("div", null, h("h3", null, "Before"), fields(plan_before)),
        h("div", null, h("h3", null, "After"), fields(request.plan)),
      ),
    request.state === "waiting" && hint(`Waits for ${next}.`),
  ];
}

function findingStory({ outcome, detail }) {
  const { fence, event, ignored, operator, reference, problem } = detail;
  if (fence && !event && !ignored) return [`Attempt ${fence} began`];
  // A compensation's word is its own key.
  const who = (event ?? ignored) !== "compensation" && wordOf(detail.by, operator);
  return [
    [FINDINGS[event ?? ignored] ?? WRITE_STATES[outcome][2], who && [", says ", name(who)]],
    ignored && hint(`This left its state as it was: ${WRITE_STATES[outcome][2].toLowerCase()}.`),
    reference && hint(`Reference ${reference}`),
    hint(problem),
  ];
}

const hint = (text) => text && h("p.hint", { dir: "auto" }, text);

function eventView(record) {
  const { id, at, event, detail } = record;
  const [heading, ...more] = TELLERS[event]?.(record) ?? [words(event)];
  const cause = detail.cause?.trim();
  return h(
    "li",
    { key: id },
    h("p", null, h("time", { datetime: at }, exactly(at)), h("b", null, heading)),
    hint(detail.reason),
    more,
    cause &&
      h("details", null, h("summary", null, cause.split("\n").at(-1)), h("pre", { tabindex: 0 }, cause)),
  );
}

const panel = (classes, title, ...content) =>
  h(`section.panel.${classes}`, { "aria-label": title }, h("h2", null, title), content);

export function historyView({ history }) {
  return history.length > 0 && panel("history", "History", h("ol", null, history.map(eventView)));
}

export function stepsView({ steps }) {
  const stepRow = (step) =>
    row(
      ledgerLink(step.key),
      [titleOf({ ...step, parent: null }), h("span.marks", null, marksOf(step))],
      exactly(step.claimed_at),
    );
  return steps.length > 0 && panel("steps", "Steps", h("ol", null, steps.map(stepRow)));
}

/** `turn` is the resource of the turn that asked for the write. */
export function requestView(write, turn) {
  if (!write.cursor) return null;
  const title = "Who asked, and what the model saw";
  return panel(
    "request",
    title,
    readingView(turn),
    turn.value && turnView(turn.value, write.parent ?? write.key),
  );
}
