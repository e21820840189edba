// What the states of cards and writes are called. Each has a tone, an icon and a title.

export const CARD_STATES = {
  pending: ["accent", "shield", "Needs your approval"],
  approved: ["good", "check", "Approved"],
  declined: ["plain", "cross", "Declined"],
  expired: ["plain", "clock", "Expired before a decision"],
  superseded: ["plain", "undo", "Withdrawn: the conversation moved on"],
  changed: ["warn", "alert", "Not carried out: the tool has changed"],
  stale: ["warn", "alert", "Not carried out: the plan no longer holds"],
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
};

/** A card's summary is a question, and a receipt's is not. */
export const statement = (summary) => summary.replace(/[?？]$/, "");

/** What a screen reader should hear of a turn, as pairs of a key and a text. */
export function newsIn(turn, asStaff) {
  return turn.entries.flatMap((entry) => {
    const text = spoken(entry, asStaff);
    return text ? [[`${turn.message_id} ${entry.id} ${text}`, text]] : [];
  });
}

function spoken(entry, asStaff) {
  if (entry.write) return `${WRITE_STATES[entry.write.state][2]}: ${statement(entry.write.summary)}`;
  if (entry.kind === "card") return `${CARD_STATES[entry.state][2]}: ${entry.summary}`;
  if (entry.kind === "assistant") return entry.text;
  if (entry.kind === (asStaff ? "user" : "reply")) return `${asStaff ? "User" : "Staff"}: ${entry.text}`;
  return null;
}
