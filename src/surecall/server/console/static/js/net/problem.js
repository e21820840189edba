// What went wrong with a request, in words for the person at the screen.

const ADVICE = {
  token_expired: "Your token has expired. Sign in with a new one: what you typed is kept.",
  signed_out: "Sign in to this site in another tab, then continue here. What you typed is kept.",
  offline: "The server cannot be reached. Check your connection.",
  no_worker: "No worker is running, so nothing can be answered yet. Start one, then try again.",
  temporal_unavailable: "The server cannot reach Temporal. Try again in a moment.",
  database_unavailable: "The server cannot reach its database. Try again in a moment.",
  still_working: "This is taking a long time. Try again to keep waiting: nothing will be done twice.",
  interrupted: "This was interrupted. Try again: nothing will be done twice.",
};

export class Problem extends Error {
  /** `body` is the server's problem document. `status` 0 means that no answer came. */
  constructor({ status = 0, code = "offline", detail }, retryAfter = 0) {
    const tooMany = code === "rate_limited" && `Too many requests. Try again in ${retryAfter || "a few"} s.`;
    super(ADVICE[code] || tooMany || detail || `The server answered with status ${status}.`);
    Object.assign(this, { status, code, retryAfter });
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
