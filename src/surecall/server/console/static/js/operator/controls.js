// Pauses and shadows, above the limits.

import { h } from "../lib/dom.js";
import { exactly } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { announce, focusOn, redraw } from "../lib/screen.js";
import { keep, recall } from "../lib/storage.js";
import { badge, button, option, problemNote, reasonInput, submitting } from "../lib/widgets.js";
import { Action } from "../net/action.js";
import { readingView } from "../panes.js";
import { Limits } from "./limits.js";

const EMPTY_FORM = { mode: "pause", tool: "", reason: "" };
export const MODES = {
  pause: {
    verb: "Pause",
    state: "Paused",
    tone: "bad",
    symbol: "pause",
    effect: "No such write starts. Approved ones wait.",
    lift: "Resume",
    afterLift: "Such writes start again at once, and so do the approved ones that have waited.",
  },
  shadow: {
    verb: "Shadow",
    state: "In shadow",
    tone: "warn",
    symbol: "flask",
    effect: "Everything runs but the effect. Users are told that it was a trial.",
    lift: "End the shadow",
    afterLift: "From then on such writes are real.",
  },
};

export const scopeOf = ({ tool, tenant }) =>
  `${tool ?? "all writes"}${tenant === null ? ", for all tenants" : ""}`;
// With `since`, so that a reason for lifting one pause is not offered for the next.
const nameOf = ({ mode, tool, tenant, since }) => JSON.stringify([mode, tool, tenant, since]);

export class ControlsPage {
  /** The name of the control whose form for lifting is open. */
  #lifting = recall("lifting");

  constructor(shell, _, signal) {
    this.controls = shell.controls;
    this.limits = new Limits(signal);
    this.form = { ...EMPTY_FORM, ...recall("control") };
    [this.putting, this.resuming] = [0, 1].map(() => new Action(signal, () => this.controls.refresh()));
    this.controls.refresh();
    this.refresh();
  }

  async refresh() {
    await this.limits.refresh();
    for (const action of [this.putting, this.resuming])
      if (action.problem?.isOutage && !this.limits.problem) action.problem = null;
  }

  #change(values) {
    keep("control", Object.assign(this.form, values));
    this.putting.problem = null;
    redraw();
  }

  async #putOn() {
    const { mode, reason } = this.form;
    const tool = this.form.tool || null;
    if (!(await this.#send(this.putting, mode, { tool, reason }))) return;
    this.#change(EMPTY_FORM);
    announce(`${MODES[mode].state}: ${scopeOf({ tool })}.`);
  }

  async #lift(control, reason) {
    if (!(await this.#send(this.resuming, "resume", { mode: control.mode, tool: control.tool, reason })))
      return;
    keep(`lift ${nameOf(control)}`, null);
    announce(`The ${control.mode} on ${scopeOf(control)} is lifted.`);
    this.#askToLift(null);
  }

  #send(action, change, body) {
    if (body.reason.trim()) return action.send(change, `operator/controls/${change}`, body);
    action.problem = new Error("Say why. It goes into the audit trail.");
    redraw();
    return null;
  }

  #askToLift(control) {
    keep("lifting", (this.#lifting = control && nameOf(control)));
    this.resuming.problem = null;
    focusOn(control ? ".in-force textarea" : ".in-force h2");
  }

  view() {
    const known = this.controls.value;
    return h(
      "main.pane.main.measures",
      { tabindex: -1 },
      h("header.pane-header", null, h("div.titles", null, h("h1", null, "Controls"))),
      h(
        "div.scrolls",
        null,
        h(
          "div.controls",
          null,
          readingView(this.controls),
          known && [this.#inForceView(known.items), this.#formView(known)],
          this.limits.view(),
        ),
      ),
    );
  }

  #inForceView(controls) {
    return h(
      "section.panel.in-force",
      { key: "in force", "aria-label": "In force" },
      h("h2", { tabindex: -1 }, "In force"),
      controls.length
        ? h(
            "ul",
            null,
            controls.map((control) => this.#controlView(control)),
          )
        : h("p.none", null, "No pause and no shadow is on. Writes run as usual."),
    );
  }

  #controlView(control) {
    const { tone, symbol, state, lift } = MODES[control.mode];
    const isLifting = this.#lifting === nameOf(control);
    const open = { "aria-label": `${lift}: ${scopeOf(control)}`, onclick: () => this.#askToLift(control) };
    return h(
      "li",
      { key: nameOf(control) },
      h(
        "header",
        null,
        badge(tone, icon(symbol), state),
        h("b", null, scopeOf(control)),
        control.tenant !== null && !isLifting && button("small", open, lift),
      ),
      h("p", { dir: "auto" }, control.reason),
      h(
        "p.hint",
        null,
        h("bdi", null, control.by),
        ` · ${exactly(control.since)}`,
        control.tenant === null && " · Only the service's administrator can lift it.",
      ),
      isLifting && this.#liftView(control),
    );
  }

  #liftView(control) {
    const { lift, afterLift } = MODES[control.mode];
    const name = `lift ${nameOf(control)}`;
    const reason = recall(name) ?? "";
    const onType = (text) => {
      keep(name, text);
      this.resuming.problem = null;
      redraw();
    };
    const off = Boolean(this.resuming.doing);
    return h(
      "form",
      { onsubmit: submitting(() => this.#lift(control, recall(name) ?? "")) },
      reasonInput("Why can it be lifted?", reason, onType),
      h("p.hint", null, afterLift),
      problemNote(this.resuming.problem),
      h(
        "div.buttons",
        null,
        button("", { off, onclick: () => this.#askToLift(null) }, "Cancel"),
        button("primary", { off, type: "submit" }, lift),
      ),
    );
  }

  #formView({ items, tools }) {
    const { mode, reason } = this.form;
    const tool = this.form.tool || null;
    const isOn = items.some((it) => it.mode === mode && it.tool === tool && it.tenant !== null);
    const choice = ([name, { verb, effect }]) =>
      option("mode", [verb, effect], name === mode, () => this.#change({ mode: name }));
    return h(
      "form.panel.resolution",
      { key: "new", "aria-label": "Stop writes", onsubmit: submitting(() => this.#putOn()) },
      h("h2", null, "Stop writes"),
      h("fieldset", null, h("legend.unseen", null, "How"), Object.entries(MODES).map(choice)),
      h(
        "label",
        null,
        "Which",
        h(
          "select",
          { value: this.form.tool, oninput: ({ target }) => this.#change({ tool: target.value }) },
          h("option", { value: "" }, "All writes"),
          tools.map((name) => h("option", { value: name }, name)),
        ),
      ),
      reasonInput("Why?", reason, (text) => this.#change({ reason: text })),
      problemNote(this.putting.problem),
      button(
        "primary",
        { type: "submit", off: isOn || Boolean(this.putting.doing) },
        `${MODES[mode].verb} ${scopeOf({ tool })}${isOn ? " (already on)" : ""}`,
      ),
    );
  }
}
