// What went wrong with a request, in words for the person at the screen. The API's own `detail` is written for
// developers, and is shown only where it is known to suit the reader.

const SIGN_IN = "That token is not accepted. Copy it again, whole, or ask for a new one.";
const FOR_ANYBODY = {
  token_expired: "Your sign-in has expired. Sign in again: what you typed is kept.",
  invalid_token: SIGN_IN,
  unauthenticated: SIGN_IN,
  signed_out: "Sign in to this site in another tab, then continue here. What you typed is kept.",
  offline: "The server cannot be reached. Check your connection.",
  still_working: "This is taking a long time. Try again to keep waiting: nothing will be done twice.",
  interrupted: "This was interrupted. Try again: nothing will be done twice.",
  conversation_busy: "Earlier messages are still being answered. Try again in a moment.",
  unknown_conversation: "There is no such conversation.",
  unknown_approval: "There is no such request, or it is not for any of your roles.",
  unknown_agent: "This assistant is no longer available. Start a new conversation.",
  file_quota_exceeded: "There is no room for more of your files. Send the message without them.",
  body_too_large: "This is too large to send. Shorten it, or attach fewer files.",
  files_lost:
    "The page was reloaded while the files were on their way. Unless the message appears, attach them again.",
};
const FOR_OPERATORS = {
  no_worker: "No worker is running, so nothing can be answered yet. Start one, then try again.",
  temporal_unavailable: "The server cannot reach Temporal. Try again in a moment.",
  database_unavailable: "The server cannot reach its database. Try again in a moment.",
  bad_configuration: "The server or a worker is set up wrongly. The server's log has the cause.",
};
const DETAIL_SUITS_OPERATORS = ["internal_error", "invalid_message", "ledger_error", "unknown_write"];
const ASK_AGAIN = "so nothing was done. Ask again if you still want it.";
const REFUSED_DECISIONS = {
  used: "You have already decided this.",
  expired: `The request had expired, ${ASK_AGAIN}`,
  superseded: `The request had been withdrawn, ${ASK_AGAIN}`,
  changed: `The request was out of date, ${ASK_AGAIN}`,
  stale: `The details have changed since you were asked, ${ASK_AGAIN}`,
  denied: "You are no longer allowed to do this, so nothing was done.",
  blocked: "This could not be started, so nothing was done.",
};
const REFUSED_APPROVALS = {
  request_changed: "The request has just been changed, so your decision did not count. Look at it again.",
  edit_changed: "Your edit now leads to another plan, so it did not count. Look at the new plan again.",
  request_denied: "The request has been rejected already.",
  request_withdrawn: "The request has been withdrawn.",
  request_expired: "The request has expired, so nothing was done.",
  request_void: "The request can no longer be carried out, so there is nothing to decide.",
  already_approved: "Too late: the request has all its approvals, and is being carried out.",
  already_counted: "Your approval counts already. Somebody else must give the next.",
  own_request: "You cannot approve your own request.",
  wrong_role: "The request now waits for another role.",
  waits_for_user: "The request now waits for the user who made it.",
  reason_needed: "Say why you reject it. The user is shown your reason.",
  forbidden_edit: "You may no longer change that. Look at the request again.",
};

let isOperator = false;

export function wordProblemsFor({ operator }) {
  isOperator = operator;
}

function wordsFor({ status, code, reason, detail }, retryAfter) {
  if (code === "rate_limited") return `Too many requests. Try again in ${retryAfter || "a few"} s.`;
  if (code === "confirmation_refused") return REFUSED_DECISIONS[reason] ?? "This can no longer be decided.";
  if (code === "approval_refused")
    return reason === "bad_edit" ? detail : (REFUSED_APPROVALS[reason] ?? "This can no longer be decided.");
  if (reason === "file" || (isOperator && DETAIL_SUITS_OPERATORS.includes(code))) return detail;
  const known = FOR_ANYBODY[code] ?? (isOperator ? FOR_OPERATORS[code] : null);
  if (known) return known;
  return status >= 500 || status === 429
    ? "The service cannot answer right now. Try again in a moment: nothing will be done twice."
    : "This was not accepted. Check it, and try again.";
}

export class Problem extends Error {
  /** `body` is the server's problem document. `status` 0 means that no answer came. */
  constructor({ status = 0, code = "offline", reason, detail }, retryAfter = 0) {
    super(wordsFor({ status, code, reason, detail }, retryAfter));
    Object.assign(this, { status, code, reason, detail, retryAfter });
  }

  /** The server has said no for good. After any other problem, the same request is worth repeating. */
  get isRefusal() {
    return this.status >= 400 && this.status < 500 && this.status !== 429;
  }

  /** The connection broke, here or behind a proxy. */
  get isOutage() {
    return this.status === 0 || (this.code === "http" && this.status >= 502);
  }
}
