// One write of the ledger: all that is known of it and the form that settles it or acknowledges its incident.

import { INCIDENTS, statement } from "../conversation/wording.js";
import { marksOf } from "../ledger/rows.js";
import { historyView, requestView, stepsView, wordOf } from "../ledger/story.js";
import { readTurn } from "../ledger/turn.js";
import { h } from "../lib/dom.js";
import { exactly } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { announce, focusOn, focusOnForm, redraw } from "../lib/screen.js";
import { keep, recall } from "../lib/storage.js";
import { poll } from "../lib/waiting.js";
import {
  button,
  facts,
  fields,
  option,
  problemNote,
  reasonInput,
  submitting,
  unsentView,
} from "../lib/widgets.js";
import { get, path, post } from "../net/api.js";
import { Resource } from "../net/resource.js";
import { mainHeader, readingView } from "../panes.js";
import { ledgerLink, staffLink } from "./links.js";
import { namedTexts, ReceiptForm } from "./receipt.js";

const POLL_MS = 5_000;
const EMPTY_FORM = { succeeded: null, reason: "", reference: "", typed: {} };
const QUESTIONS = {
  unknown: [
    "Resolve",
    "Look the idempotency key up at the provider first. Resolving frees the resource and tells the user the outcome.",
  ],
  pending: [
    "Settle it by hand",
    "The provider's word settles it without you. If that has been lost, look the reference up at the provider first.",
  ],
};
const OUTCOMES = new Map([
  [true, ["It went through", "It is recorded as done, and never repeated."]],
  [
    false,
    ["It did not go through", "It can then be made again. Be sure that this attempt can no longer land."],
  ],
]);

const isOpen = (write) => write.needs_operator || write.state === "pending";

export class WriteReview {
  problem = null;
  isSaving = false;
  /** What the operator is about to send, while they look it over. */
  #verdict = null;
  #latest = null;

  constructor(shell, [key], back, signal) {
    Object.assign(this, { shell, key, back, route: path("operator", "writes", key) });
    this.form = { ...EMPTY_FORM, ...recall(this.route) };
    this.reading = new Resource(signal, () => this.#read());
    this.turn = new Resource(signal, () => readTurn(this.#latest));
    // A reconciler or a colleague may settle it meanwhile.
    poll(POLL_MS, signal, () => this.reading.problem?.isRefusal || this.reading.refresh());
  }

  get write() {
    return this.reading.value;
  }

  async #read() {
    const write = await get(this.route);
    this.#latest = write;
    const hasMovedOn =
      write.cursor !== this.write?.cursor || write.history.length !== this.write.history.length;
    if (write.cursor && hasMovedOn) this.turn.refresh();
    const hasRetryEnded = this.write?.being_retried && !write.being_retried;
    if (hasRetryEnded || (this.problem?.isOutage && !this.isSaving)) this.problem = null;
    return write;
  }

  #change(values) {
    keep(this.route, Object.assign(this.form, values));
    this.problem = null;
    redraw();
  }

  #clear() {
    keep(this.route, null);
    [this.form, this.#verdict] = [{ ...EMPTY_FORM }, null];
  }

  #reason() {
    if (!this.form.reason.trim()) throw new Error("Say how you know. It goes into the audit trail.");
    return this.form.reason;
  }

  #receipt() {
    return new ReceiptForm(this.write.receipt_schema, this.form.typed);
  }

  #lacksReference() {
    return this.write.incidents.includes("reference_unknown");
  }

  #review() {
    const { succeeded } = this.form;
    try {
      this.#verdict = {
        succeeded,
        reason: this.#reason(),
        receipt: succeeded ? this.#receipt().value() : undefined,
      };
      this.problem = null;
      focusOnForm();
    } catch (problem) {
      this.problem = problem;
      redraw();
    }
  }

  async #resolve() {
    if (this.isSaving) return;
    [this.isSaving, this.problem] = [true, null];
    redraw();
    try {
      const incident = this.write.incidents.length > 0;
      const reference = this.#lacksReference() && this.form.reference.trim();
      const verdict = reference ? { succeeded: true, reason: this.#reason(), reference } : this.#verdict;
      const acknowledges = incident && !reference;
      if (acknowledges) await post(`${this.route}/acknowledgement`, { reason: this.#reason() });
      else await post(`${this.route}/resolution`, verdict);
      keep(this.route, null);
      announce(acknowledges ? "The incident is acknowledged." : "The write is resolved.");
    } catch (problem) {
      this.problem = problem;
    }
    const isSaved = !this.problem;
    await Promise.all([this.reading.refresh(), this.shell.queues.refresh()]);
    if (isSaved) this.#clear();
    this.isSaving = false;
    if (document.activeElement.closest(".resolution") && !isOpen(this.write)) focusOn(".pane.main");
    redraw();
  }

  view() {
    const { write } = this;
    const isUnknown = write?.needs_operator && write.incidents.length === 0;
    return [
      mainHeader(
        this.back,
        write?.summary ? statement(write.summary) : "Write",
        write?.tool,
        write && h("span.marks", null, marksOf(isUnknown ? { ...write, state: "unknown" } : write)),
      ),
      h(
        "div.scrolls",
        { key: this.key },
        h(
          "div.review",
          null,
          readingView(this.reading),
          write && !isOpen(write) && problemNote(this.problem),
          write && [
            h("div.stack", null, about(write)),
            h("div.stack", null, this.#formView(), stepsView(write), historyView(write)),
            requestView(write, this.turn),
          ],
        ),
      ),
    ];
  }

  #formView() {
    if (!isOpen(this.write)) return this.#overtakenView();
    if (this.write.incidents.length > 0) return this.#incidentView();
    return this.#verdict ? this.#verdictView() : this.#questionsView();
  }

  #reasonInput(label) {
    return reasonInput(label, this.form.reason, (reason) => this.#change({ reason }));
  }

  #overtakenView() {
    const { reason, typed } = this.form;
    const unsent = unsentView([["reason", reason], ...namedTexts(typed)]);
    if (!unsent || this.isSaving) return null;
    const discard = () => {
      this.#clear();
      focusOn(".pane.main");
    };
    return h(
      "section.panel.resolution",
      { key: "overtaken", role: "status" },
      h("h2", null, "This has been dealt with meanwhile"),
      h("p.hint", null, "The history says how, and on whose word."),
      unsent,
      button("", { onclick: discard }, "Discard"),
    );
  }

  #incidentView() {
    const explained = ([title, advice]) => [h("h2", null, title), h("p.hint", null, advice)];
    const { reference } = this.form;
    const oninput = ({ target }) => this.#change({ reference: target.value });
    const action = this.#lacksReference() && reference.trim() ? "Save the reference" : "Acknowledge the incident";
    return h(
      "form.panel.resolution",
      { key: "incident", onsubmit: submitting(() => this.#resolve()) },
      this.write.incidents.flatMap((it) => explained(INCIDENTS[it])),
      this.#lacksReference() &&
        h("label", null, "The provider's reference", h("input", { value: reference, maxlength: 200, oninput })),
      this.#reasonInput("What was done about it?"),
      problemNote(this.problem),
      button("primary", { type: "submit", off: this.isSaving }, action),
    );
  }

  #questionsView() {
    const { form } = this;
    const outcome = ([succeeded, words]) =>
      option("outcome", words, form.succeeded === succeeded, () => this.#change({ succeeded }));
    const [title, advice] = QUESTIONS[this.write.state] ?? QUESTIONS.unknown;
    return h(
      "form.panel.resolution",
      { key: "questions", onsubmit: submitting(() => this.#review()) },
      h("h2", { tabindex: -1 }, title),
      h("p.hint", null, advice),
      h("fieldset", null, h("legend.unseen", null, "Outcome"), [...OUTCOMES].map(outcome)),
      this.#reasonInput("How do you know?"),
      form.succeeded &&
        this.#receipt().view((name, text) => this.#change({ typed: { ...form.typed, [name]: text } })),
      problemNote(this.problem),
      button("primary", { type: "submit" }, "Review"),
      this.#retryNote(),
    );
  }

  #verdictView() {
    const { succeeded, reason, receipt } = this.#verdict;
    const [title, consequence] = OUTCOMES.get(succeeded);
    const change = () => {
      this.#verdict = null;
      focusOnForm();
    };
    // The second click on "Review" can land here.
    const resolve = (click) => click.detail > 1 || this.#resolve();
    return h(
      "section.panel.resolution",
      { key: "verdict", "aria-label": "Review" },
      h("h2", { tabindex: -1 }, title),
      h("p.hint", null, consequence, " The user is told."),
      facts([
        ["how you know", h("bdi", null, reason)],
        ["receipt", succeeded ? (fields(receipt) ?? "None") : null],
      ]),
      problemNote(this.problem),
      h(
        "div.choices",
        null,
        button("", { off: this.isSaving, onclick: change }, "Change"),
        button(
          "primary",
          { off: this.isSaving || this.write.being_retried, onclick: resolve },
          "Resolve the write",
        ),
      ),
      this.#retryNote(),
    );
  }

  /** It stands last, so that nothing moves when it comes and goes. */
  #retryNote() {
    const text = "Surecall is trying this write again. You can resolve it once that attempt has ended.";
    return (
      this.write.being_retried &&
      h("p.note.plain", { role: "status" }, icon("spinner"), h("span", null, text))
    );
  }
}

function about(write) {
  const part = (title, value) => value != null && [h("h3", null, title), fields(value)];
  return h(
    "section.panel.about",
    null,
    h("h2", null, write.attempts ? "What was sent" : "What was asked"),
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
      [write.attempts ? "first sent" : "asked", exactly(write.claimed_at)],
      ["attempts", write.attempts],
      ["part of", write.parent && h("a", { href: ledgerLink(write.parent) }, write.parent)],
      ["approved by", write.approved_by.join(", ") || null],
      ["reference", write.reference && h("code.key", null, write.reference)],
      ["due by", write.state === "pending" && write.deadline ? exactly(write.deadline) : null],
      ["resolved by", write.resolved_by],
      ["on the word of", write.resolved_by ? null : wordOf(write.settled_by)],
      ["reason", write.reason],
    ]),
    part("Arguments", write.arguments),
    part(write.attempts ? "Approved plan" : "Plan", write.plan),
    part("Receipt", write.receipt),
  );
}
