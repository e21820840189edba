// One request for approval, with the forms that approve, edit or reject it.
//
// A request's ID names one plan, and the page's address has the ID that the person has seen. Every decision is on
// that ID. An edit is previewed first, and is bound to the preview's plan in the same way.

import { isArmed, isDeliberate } from "../chat/arming.js";
import { statement } from "../conversation/wording.js";
import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { link } from "../lib/route.js";
import { announce, focusOnForm, redraw } from "../lib/screen.js";
import { keep, recall } from "../lib/storage.js";
import { kindOf, textOf, typedInput, valueOf } from "../lib/typed.js";
import { poll } from "../lib/waiting.js";
import { badge, button, fields, problemNote, reasonInput, submitting, unsentView } from "../lib/widgets.js";
import { Action } from "../net/action.js";
import { get, path } from "../net/api.js";
import { Resource } from "../net/resource.js";
import { approvalLink } from "../operator/links.js";
import { mainHeader, readingView } from "../panes.js";
import { detailsView, planView, standingOf, whoIsNext } from "./details.js";

const POLL_MS = 5_000;
const EMPTY_FORM = { mode: null, reason: "", note: "", typed: {} };
const OUTCOME_HINTS = {
  awaiting_approval:
    "Nothing is done yet. If it is held up, as by a pause, Surecall keeps trying until it expires.",
  succeeded: "It has been carried out, and the user is told.",
  failed: "Nothing was done, and the user is told.",
  unknown: "It has started, and its outcome is not known yet.",
  pending: "The provider has taken it on, and will say how it ended.",
  simulated: "It was only a trial, so nothing was done.",
};

const effectOf = ({ is_trial }) => (is_trial ? "the trial ends" : "it is carried out at once");

export class RequestReview {
  form = null;
  /** The request as the person last saw it, if that was on this page. */
  #seen = null;
  /** An edit, and the request that it leads to, while the person looks that over. */
  #preview = null;

  constructor(shell, seenId, back, signal) {
    Object.assign(this, { shell, seenId, back, signal, me: shell.me });
    this.reading = new Resource(signal, () => this.#read());
    this.action = new Action(signal, () => Promise.all([this.reading.refresh(), shell.approvals.refresh()]));
    poll(
      POLL_MS,
      signal,
      () => this.action.doing || this.reading.problem?.isRefusal || this.reading.refresh(),
    );
  }

  get request() {
    return this.reading.value;
  }

  async #read() {
    const request = await get(path("approvals", this.seenId));
    this.form ??= { ...EMPTY_FORM, ...recall(`approval ${request.write.key}`) };
    if (request.id === this.seenId) this.#seen = request;
    else this.#preview = null;
    if (this.action.problem?.isOutage) this.action.problem = null;
    return request;
  }

  #change(values) {
    keep(`approval ${this.request.write.key}`, Object.assign(this.form, values));
    this.action.problem = null;
    redraw();
  }

  #open(mode) {
    this.#preview = null;
    this.#change({ mode });
    this.#focus(mode ? ":is(input, select, textarea)" : "h2");
  }

  #focus(part) {
    if (!this.signal.aborted) focusOnForm(part);
  }

  #see(request) {
    [this.seenId, this.#seen] = [request.id, request];
    if (!this.signal.aborted) history.replaceState(null, "", approvalLink(request.id));
  }

  #send(name, body) {
    return this.action.send(name, path("approvals", this.seenId, "decision"), body);
  }

  async #decide(name, body) {
    const decided = await this.#send(name, body);
    if (decided) {
      this.#see(decided);
      this.#change(EMPTY_FORM);
      announce(`Your decision is recorded. ${standingOf(decided)[2]}.`);
    }
    if (decided || this.action.problem?.isRefusal) this.#preview = null;
    const isFocusHere = document.activeElement.closest(".resolution, body:not(:focus-within)");
    if (isFocusHere && !document.activeElement.matches("textarea")) this.#focus();
  }

  /** Only what differs, so that an argument that is shown scrubbed stays as it is. */
  #edit() {
    const changed = Object.entries(this.request.editable).flatMap(([name, value]) => {
      const text = this.form.typed[name]?.trim();
      const isSame = text === undefined || text === textOf(value).trim();
      return isSame ? [] : [[name, valueOf(kindOf(value), words(name), text)]];
    });
    if (!changed.length)
      throw new Error("Nothing is changed. Change a value, or go back and approve it as it is.");
    return Object.fromEntries(changed);
  }

  async #previewEdit() {
    try {
      const edit = this.#edit();
      const request = await this.#send("preview", { approve: true, edit, preview: true });
      this.#preview = request && { edit, request };
      if (request) this.#focus();
    } catch (problem) {
      this.action.problem = problem;
      redraw();
    }
  }

  view() {
    const { request } = this;
    const [tone, symbol, standing] = request ? standingOf(request) : [];
    return [
      mainHeader(
        this.back,
        request ? statement(request.summary) : "Request",
        request?.tool,
        request && badge(`${tone} on-desktop`, icon(symbol), standing),
      ),
      h(
        "div.scrolls",
        { key: request?.write.key },
        h(
          "div.review",
          null,
          readingView(this.reading),
          request && [detailsView(request, this.me), this.#formView()],
        ),
      ),
    ];
  }

  #formView() {
    const { request, me } = this;
    // Until the stage is over, somebody who has approved may still edit or reject.
    const hasSay = me.roles.includes(request.role) && request.requested_by !== me.user;
    if (!hasSay) return this.#outcomeView();
    if (request.id !== this.seenId) return this.#changedView();
    if (this.#preview) return this.#previewView();
    if (this.form.mode === "edit" && Object.keys(request.editable).length) return this.#editView();
    return this.form.mode === "reject" ? this.#rejectView() : this.#choicesView();
  }

  #panel(title, hint, content, buttons, onSubmit) {
    return h(
      onSubmit ? "form.panel.resolution" : "section.panel.resolution",
      { key: title, "aria-label": "Decision", onsubmit: onSubmit && submitting(onSubmit) },
      h("h2", { tabindex: -1 }, title),
      hint && h("p.hint", null, hint),
      content,
      problemNote(this.action.problem),
      buttons,
    );
  }

  #button(classes, label, props, name) {
    const { doing } = this.action;
    return button(
      classes,
      { ...props, off: Boolean(doing) || props.off },
      doing && doing === name && icon("spinner"),
      label,
    );
  }

  /** `id` names the plan that is being approved, so that the button is off for a moment when that changes. */
  #approveButton(label, id, body) {
    const onclick = (click) => isDeliberate(id, click) && this.#decide("approve", { approve: true, ...body });
    return this.#button("primary", label, { "data-decides": id, off: !isArmed(id), onclick }, "approve");
  }

  #choicesView() {
    const { id, may_decide, needed, editable } = this.request;
    const buttons = h(
      "div.buttons",
      null,
      this.#button("", "Reject", { onclick: () => this.#open("reject") }),
      Object.keys(editable).length > 0 && this.#button("", "Edit", { onclick: () => this.#open("edit") }),
      may_decide ? this.#approveButton("Approve", id) : this.#nextLink(),
    );
    if (!may_decide)
      return this.#panel(
        "You have approved",
        `It still needs ${whoIsNext(this.request)}. Until then you can change your mind.`,
        null,
        buttons,
      );
    const hint =
      needed > 1
        ? `It needs ${whoIsNext(this.request)}, and yours is one.`
        : `If yours is the last approval that it needs, ${effectOf(this.request)}.`;
    return this.#panel("Your decision", hint, null, buttons);
  }

  #rejectView() {
    const { reason } = this.form;
    return this.#panel(
      "Reject the request",
      "This ends it, and nothing is done.",
      reasonInput("Why? The user is shown this.", reason, (text) => this.#change({ reason: text })),
      h(
        "div.buttons",
        null,
        this.#button("", "Back", { onclick: () => this.#open(null) }),
        this.#button("primary", "Reject the request", { type: "submit" }, "reject"),
      ),
      () => this.#decide("reject", { approve: false, reason }),
    );
  }

  #editView() {
    const { typed, note } = this.form;
    const input = ([name, value]) =>
      typedInput(kindOf(value), words(name), typed[name] ?? textOf(value), (text) =>
        this.#change({ typed: { ...this.form.typed, [name]: text } }),
      );
    return this.#panel(
      "Edit the request",
      "You see the new plan before you approve it.",
      [
        Object.entries(this.request.editable).map(input),
        reasonInput("A note for the audit trail (optional)", note, (text) => this.#change({ note: text }), {
          required: false,
        }),
      ],
      h(
        "div.buttons",
        null,
        this.#button("", "Back", { onclick: () => this.#open(null) }),
        this.#button("primary", "Show the new plan", { type: "submit" }, "preview"),
      ),
      () => this.#previewEdit(),
    );
  }

  #previewView() {
    const { edit, request } = this.#preview;
    const next = whoIsNext(request);
    return this.#panel(
      "The new plan",
      next
        ? `Only your approval carries over. It then needs ${next}.`
        : `It needs no other approval, so ${effectOf(request)}.`,
      planView(request),
      h(
        "div.buttons",
        null,
        this.#button("", "Change", { onclick: () => this.#open("edit") }),
        this.#approveButton("Approve the new plan", request.id, {
          edit,
          edited_id: request.id,
          reason: this.form.note,
        }),
      ),
    );
  }

  #changedView() {
    const goOn = (click) => {
      if (!isDeliberate(`changed ${this.request.id}`, click)) return;
      this.#see(this.request);
      this.#open(this.form.mode);
    };
    const id = `changed ${this.request.id}`;
    return this.#panel(
      "This request has changed",
      "Read it again before you decide. Anything that you have typed is kept.",
      this.#seen &&
        h(
          "div.earlier-plan",
          null,
          h("h3", null, "It said before"),
          h("p", { dir: "auto" }, this.#seen.summary),
          fields(this.#seen.plan),
        ),
      h(
        "div.buttons",
        null,
        this.#button("", "I have read it again", { "data-decides": id, off: !isArmed(id), onclick: goOn }),
      ),
    );
  }

  #outcomeView() {
    const { request, form, me } = this;
    const isOwn = request.requested_by === me.user;
    const next = whoIsNext(request);
    const own = h(
      "a.button",
      { href: link("chat", request.agent, request.conversation_id) },
      "Open the conversation",
    );
    return this.#panel(
      standingOf(request)[2],
      [
        isOwn && "This is your own request, so you decide on it in its conversation. ",
        next ? `Nothing is done yet. It needs ${next}.` : OUTCOME_HINTS[request.write.state],
      ],
      unsentView([["reason", form.reason], ["note", form.note], ...Object.entries(form.typed)]),
      h("div.buttons", null, isOwn ? own : this.#nextLink()),
    );
  }

  #nextLink() {
    const next = this.shell.approvals.items?.find(
      (it) => it.may_decide && it.write.key !== this.request.write.key,
    );
    return next && h("a.button.primary", { href: approvalLink(next.id) }, "Next request");
  }
}
