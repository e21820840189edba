// One write of the ledger: all that is known of it and the form that settles it or acknowledges its incident.

import { INCIDENTS, statement, WRITE_STATES } from "../conversation/wording.js";
import { h } from "../lib/dom.js";
import { exactly, words } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { parse } from "../lib/json.js";
import { announce, focusOn, redraw } from "../lib/screen.js";
import { keep, recall } from "../lib/storage.js";
import { poll } from "../lib/waiting.js";
import { badge, button, facts, fields, loading, problemNote, submitting } from "../lib/widgets.js";
import { get, path, post } from "../net/api.js";
import { mainHeader } from "../panes.js";
import { staffLink } from "./links.js";

const POLL_MS = 5_000;
const EMPTY_FORM = { succeeded: null, reason: "", receipt: "" };

export class WriteReview {
  write = null;
  readProblem = null;
  problem = null;
  isSaving = false;
  #reads = 0;

  constructor(shell, key, back, signal) {
    Object.assign(this, { shell, key, back, route: path("operator", "writes", key) });
    this.form = recall(this.route) ?? { ...EMPTY_FORM };
    // A reconciler or a colleague may settle it meanwhile.
    poll(POLL_MS, signal, () => this.readProblem?.isRefusal || this.#read());
  }

  async #read() {
    const read = ++this.#reads;
    const outcome = await get(this.route).then(
      (write) => ({ write, readProblem: null }),
      (readProblem) => ({ readProblem }),
    );
    // A slow poll must not bring the form back after the write is resolved.
    if (read === this.#reads) Object.assign(this, outcome);
    redraw();
  }

  #change(values) {
    keep(this.route, Object.assign(this.form, values));
    redraw();
  }

  #reason() {
    if (!this.form.reason.trim()) throw new Error("Say how you know. It goes into the audit trail.");
    return this.form.reason;
  }

  #resolution() {
    const { succeeded, receipt } = this.form;
    const reason = this.#reason();
    if (!succeeded || !receipt.trim()) return { succeeded, reason };
    try {
      return { succeeded, reason, receipt: parse(receipt) };
    } catch {
      throw new Error('The receipt is not JSON. Write it like {"payment_id": "p_1"}, or leave it empty.');
    }
  }

  async #resolve() {
    if (this.isSaving) return;
    [this.isSaving, this.problem] = [true, null];
    redraw();
    try {
      const incident = this.write.incidents.length > 0;
      if (incident) await post(`${this.route}/acknowledgement`, { reason: this.#reason() });
      else await post(`${this.route}/resolution`, this.#resolution());
      keep(this.route, null);
      this.form = { ...EMPTY_FORM };
      announce(incident ? "The incident is acknowledged." : "The write is resolved.");
    } catch (problem) {
      this.problem = problem;
    }
    await Promise.all([this.#read(), this.shell.refreshInbox()]);
    this.isSaving = false;
    if (document.activeElement.closest(".resolution") && !this.write.needs_operator) focusOn(".pane.main");
    redraw();
  }

  view() {
    const { write } = this;
    const isUnknown = write?.needs_operator && write.incidents.length === 0;
    const [tone, symbol, state] = write ? WRITE_STATES[isUnknown ? "unknown" : write.state] : [];
    return [
      mainHeader(
        this.back,
        write?.summary ? statement(write.summary) : "Write",
        write?.tool,
        write && badge(tone, icon(symbol), state),
      ),
      h(
        "div.scrolls",
        { key: this.key },
        h(
          "div.review",
          null,
          problemNote(this.readProblem),
          write && !write.needs_operator && problemNote(this.problem),
          write
            ? [about(write), write.needs_operator && this.#formView(), history(write)]
            : !this.readProblem && loading(),
        ),
      ),
    ];
  }

  #formView() {
    const { form } = this;
    const text = (name, more) =>
      h("textarea", {
        rows: 2,
        value: form[name],
        oninput: ({ target }) => this.#change({ [name]: target.value }),
        ...more,
      });
    const option = (succeeded, title, consequence) =>
      h(
        "label.option",
        null,
        h("input", {
          type: "radio",
          name: "outcome",
          required: true,
          checked: form.succeeded === succeeded,
          onchange: () => this.#change({ succeeded }),
        }),
        h("span", null, h("b", null, title), h("small", null, consequence)),
      );
    if (this.write.incidents.length > 0) {
      const explained = ([title, advice]) => [h("h2", null, title), h("p.hint", null, advice)];
      return h(
        "form.panel.resolution",
        { key: "incident", onsubmit: submitting(() => this.#resolve()) },
        this.write.incidents.flatMap((it) => explained(INCIDENTS[it])),
        h("label", null, "What was done about it?", text("reason", { required: true })),
        problemNote(this.problem),
        button("primary", { type: "submit", off: this.isSaving }, "Acknowledge the incident"),
      );
    }
    return h(
      "form.panel.resolution",
      { onsubmit: submitting(() => this.#resolve()) },
      h("h2", null, "Resolve"),
      h(
        "p.hint",
        null,
        "Look the idempotency key up at the provider first. Resolving frees the resource and tells the user the outcome.",
      ),
      h(
        "fieldset",
        null,
        h("legend.unseen", null, "Outcome"),
        option(true, "It went through", "It is recorded as done, and never repeated."),
        option(
          false,
          "It did not go through",
          "It can then be made again. Be sure that this attempt can no longer land.",
        ),
      ),
      h("label", null, "How do you know?", text("reason", { required: true })),
      form.succeeded &&
        h(
          "label",
          null,
          "Receipt as JSON (optional). It must fit the tool's result type.",
          text("receipt", { class: "mono", spellcheck: "false", placeholder: '{"payment_id": "p_1"}' }),
        ),
      problemNote(this.problem),
      button("primary", { type: "submit", off: this.isSaving }, "Resolve the write"),
    );
  }
}

function about(write) {
  const part = (title, value) => value != null && [h("h3", null, title), fields(value)];
  return h(
    "section.panel.about",
    null,
    h("h2", null, "What was sent"),
    write.erased && h("p.hint", null, "Its conversation has been erased, so only the key is left."),
    facts([
      ["summary", write.summary && statement(write.summary)],
      ["idempotency key", h("code.key", null, write.key)],
      ["resource", write.resource],
      ["user", write.user],
      [
        "conversation",
        write.conversation_id &&
          h("a", { href: staffLink(write) }, `${write.agent} · ${write.conversation_id}`),
      ],
      ["first sent", exactly(write.claimed_at)],
      ["attempts", write.attempts],
      ["resolved by", write.resolved_by],
    ]),
    part("Arguments", write.arguments),
    part("Approved plan", write.plan),
    part("Receipt", write.receipt),
  );
}

function history({ history: events }) {
  return (
    events.length > 0 &&
    h("section.panel.history", null, h("h2", null, "History"), h("ol", null, events.map(historyLine)))
  );
}

function historyLine({ id, at, event, outcome, detail }) {
  const by = detail.by ?? detail.decision?.principal.user;
  const cause = detail.cause?.trim();
  return h(
    "li",
    { key: id },
    h(
      "p",
      null,
      h("b", null, words(event)),
      outcome && ` ${words(outcome)}`,
      by && `, by ${by}`,
      h("time", { datetime: at }, exactly(at)),
    ),
    detail.reason && h("p.hint", { dir: "auto" }, detail.reason),
    cause &&
      h("details", null, h("summary", null, cause.split("\n").at(-1)), h("pre", { tabindex: 0 }, cause)),
  );
}
