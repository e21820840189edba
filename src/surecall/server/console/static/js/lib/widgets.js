// Small parts that several views share.

import { h } from "./dom.js";
import { icon } from "./icons.js";
import { isRecord } from "./json.js";

const MAX_REASON_CHARACTERS = 2_000;

/** With `off` it does nothing but, unlike a disabled button, keeps the focus. */
export function button(classes, { off = false, onclick, ...props }, ...children) {
  const click = off ? (event) => event.preventDefault() : onclick;
  const all = { type: "button", class: classes, "aria-disabled": off || null, onclick: click, ...props };
  return h("button.button", all, children);
}

export function iconButton(name, label, { class: classes = "", ...props }) {
  return button(`quiet square ${classes}`, { "aria-label": label, title: label, ...props }, icon(name));
}

export const badge = (tone, ...children) => h("span.badge", { class: tone }, children);

export function problemNote(problem, ...actions) {
  if (!problem) return null;
  return h("div.note.bad", { role: "alert" }, icon("alert"), h("p", null, problem.message), actions);
}

export function emptyState(name, title, ...text) {
  return h("div.empty", null, icon(name), h("h2", null, title), h("p", null, text));
}

export const loading = () => h("p.loading", null, icon("spinner"), "Loading…");

/** Pairs of a name and a value. Those without a value are left out. */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value != null);
  return h(
    "dl.facts",
    null,
    known.map(([name, value]) => [h("dt", null, name), h("dd", null, value)]),
  );
}

/** A value is shown in the order in which it is stored, so it gets no say in its direction. */
const inOrder = (text) => text.replace(/\p{Bidi_Control}/gu, "\ufffd");

/** A plan, a receipt or arguments, with nothing left out. */
export function fields(value) {
  if (value == null) return null;
  const shown = (it) => h("bdi", null, inOrder(typeof it === "string" ? it : JSON.stringify(it)));
  if (!isRecord(value)) return h("p.value", null, shown(value));
  return facts(
    Object.entries(value).map(([name, it]) => [
      inOrder(name.replaceAll("_", " ")),
      isRecord(it) ? fields(it) : shown(it),
    ]),
  );
}

export function download(blob, name) {
  // Without its type, a browser saves the file and never shows it under this origin.
  const href = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** `value` is from 0 to 1. */
export function bar({ value }) {
  return h(
    "svg.bar",
    { "aria-hidden": true },
    h("rect.track", { width: "100%", height: "100%" }),
    value > 0 && h("rect.filled", { width: `${value * 100}%`, height: "100%" }),
  );
}

/** For what goes into the audit trail. */
export function reasonInput(label, value, onType, { required = true } = {}) {
  const oninput = ({ target }) => onType(target.value.replaceAll("\0", "").toWellFormed());
  return h(
    "label",
    null,
    label,
    h("textarea", { rows: 2, required, maxlength: MAX_REASON_CHARACTERS, value, oninput }),
  );
}

/** The pairs of a name and a text that a form held when somebody else's action ended it. */
export function unsentView(pairs) {
  const typed = pairs.filter(([, text]) => text);
  return typed.length > 0 && [h("h3", null, "What you had typed"), facts(typed)];
}

/** One of the radio buttons called `name`. */
export function option(name, [title, consequence], checked, onchange) {
  return h(
    "label.option",
    null,
    h("input", { type: "radio", name, required: true, checked, onchange }),
    h("span", null, h("b", null, title), h("small", null, consequence)),
  );
}

/** A form's `onsubmit`. */
export function submitting(act) {
  return (event) => {
    event.preventDefault();
    act(event);
  };
}
