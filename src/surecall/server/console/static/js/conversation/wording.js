// What the states of cards and writes are called. Each has a tone, an icon and a title.

export const CARD_STATES = {
  pending: ["accent", "shield", "Needs your approval"],
  approved: ["good", "check", "Approved"],
  declined: ["plain", "cross", "Declined"],
  expired: ["plain", "clock", "Expired before a decision"],
  superseded: ["plain", "undo", "Withdrawn: the conversation moved on"],
  changed: ["warn", "alert", "Not carried out: the request is out of date"],
  stale: ["warn", "alert", "Not carried out: the details have changed"],
  denied: ["bad", "alert", "Not carried out: no longer allowed"],
  blocked: ["warn", "alert", "Not carried out: it could not start"],
};

export const WRITE_STATES = {
  succeeded: ["good", "done", "Done"],
  failed: ["bad", "cross", "Not done"],
  not_applied: ["bad", "cross", "Not done"],
  undone: ["plain", "undo", "Undone"],
  in_flight: ["warn", "clock", "In progress"],
  unknown: ["warn", "alert", "Outcome unknown"],
  awaiting_approval: ["accent", "clock", "Waiting for approval"],
  pending: ["accent", "clock", "On its way"],
  simulated: ["plain", "flask", "Only a trial"],
  reversed: ["bad", "undo", "Reversed"],
};

export const APPROVED = ["accent", "clock", "Approved, and waiting to start"];

// Why a write that awaited approval was not made, by its code.
const NOT_MADE = {
  APPROVAL_DENIED: ["bad", "cross", "Not done: rejected"],
  WITHDRAWN: ["plain", "undo", "Not done: withdrawn"],
  APPROVAL_EXPIRED: ["plain", "clock", "Not done: not approved in time"],
  STALE: ["bad", "cross", "Not done: the details have changed"],
  TOOL_CHANGED: ["bad", "cross", "Not done: the request is out of date"],
  NOT_AUTHORIZED: ["bad", "cross", "Not done: no longer allowed"],
  LIMIT_EXCEEDED: ["bad", "cross", "Not done: over a limit"],
};

export const stateOf = ({ state, code }) =>
  Object.hasOwn(NOT_MADE, code) ? NOT_MADE[code] : WRITE_STATES[state];

// What a state means for the user.
export const WRITE_HINTS = {
  unknown: "It may have gone through, so do not repeat it. The outcome will appear here.",
  awaiting_approval: "Nothing is done yet. Staff must approve it first, and the outcome will appear here.",
  pending: "It is not complete yet, so do not repeat it. The outcome will appear here.",
  simulated: "Nothing was done.",
  reversed: "It went through at first, and has since come back.",
};

export const waitsForUser = (request) => request.state === "waiting" && request.role === null;

// Each has a title, and what the operator should do.
export const INCIDENTS = {
  succeeded_after_failure: [
    "Went through after it was declared failed",
    "Check whether it was made a second time in between.",
  ],
  rejected_after_success: [
    "Rejected after it was reported as done",
    "The ledger still says that it is done. Check at the provider.",
  ],
  compensation_failed: ["Could not be undone", "A call made together with it failed. Undo it by hand."],
  steps_stuck: [
    "Some of its steps could not be undone",
    "Undo or finish them by hand. Once you have acknowledged this, resolve the write.",
  ],
  conflicting_words: [
    "The provider has reported both a failure and a success",
    "The ledger says that it failed. Check at the provider, and whether it was made a second time since. If the success came later, have both words passed on again with the provider's times, which puts them in order.",
  ],
  reference_unknown: [
    "Done, but the provider's reference is not known",
    "If the provider takes it back later, Surecall will not find this write. Look the reference up, and have it passed on.",
  ],
  reference_unknown: [
    "The provider's reference is not known",
    "A return that names only the reference would miss this write. Look the reference up at the provider, and enter it.",
  ],
  on_settled_failed: [
    "The application has not heard the outcome",
    "Its on_settled hook fails, and its resource is blocked. Acknowledging gives the hook up, so update the records by hand first.",
  ],
};

export const HANDED_BACK = "Staff have handed this conversation back to the assistant.";

export const withWarnings = (card) => [card.summary, ...(card.warnings ?? [])].join(" ");

/** A card's summary is a question, and a receipt's is not. */
export const statement = (summary) => summary.replace(/[?？]$/, "");

/** What a screen reader should hear of a turn, as pairs of a key and a text. */
export function newsIn(turn, asStaff, markdown) {
  const said = turn.entries.flatMap((entry) => {
    const text = entry.kind === "assistant" ? markdown.textOf(entry.text) : spoken(entry, asStaff);
    return text ? [[`${turn.message_id} ${entry.id} ${text}`, text]] : [];
  });
  return turn.opened_by === "hand_back" ? [[turn.message_id, HANDED_BACK], ...said] : said;
}

export const newsOfRequests = (requests) =>
  requests.filter(waitsForUser).map((it) => [it.id, `${CARD_STATES.pending[2]}: ${withWarnings(it)}`]);

function spoken(entry, asStaff) {
  if (entry.write) return `${stateOf(entry.write)[2]}: ${statement(entry.write.summary)}`;
  if (entry.kind === "card") return `${CARD_STATES[entry.state][2]}: ${withWarnings(entry)}`;
  if (entry.kind === (asStaff ? "user" : "reply")) return `${asStaff ? "User" : "Staff"}: ${entry.text}`;
  return null;
}
