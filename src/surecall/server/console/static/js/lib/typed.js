// Inputs for JSON values. A `kind` is the values to choose from, or else "text", "number" or "json".

import { h } from "./dom.js";
import { isRecord, parse } from "./json.js";

const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?$/;

/** For a value that is to be replaced by one of its own type. */
export function kindOf(value) {
  if (typeof value === "boolean") return [true, false];
  if (value === null || typeof value === "string") return "text";
  return isRecord(value) || Array.isArray(value) ? "json" : "number";
}

export const textOf = (value) => (kindOf(value) === "text" ? (value ?? "") : JSON.stringify(value));

/** Throws an error that says what to correct. */
export function valueOf(kind, label, text) {
  if (kind === "text") return text;
  if (kind === "number" && !NUMBER.test(text))
    throw new Error(`Write “${label}” as a number, such as 12 or 12.5.`);
  try {
    return parse(text);
  } catch {
    throw new Error(`“${label}” has parts of its own, so write it as JSON, such as ["a", "b"] or {"id": 1}.`);
  }
}

export function typedInput(kind, label, text, onType) {
  const props = { value: text, oninput: ({ target }) => onType(target.value) };
  if (Array.isArray(kind)) {
    const options = kind.map((it) => h("option", { value: JSON.stringify(it) }, String(it)));
    return h("label", null, label, h("select", props, h("option", { value: "" }), options));
  }
  const plain = { ...props, spellcheck: "false", autocapitalize: "off", autocomplete: "off" };
  return kind === "json"
    ? h("label", null, `${label}, as JSON`, h("textarea.mono", { ...plain, rows: 2 }))
    : h("label", null, label, h("input", plain));
}
