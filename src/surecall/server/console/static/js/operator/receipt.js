// The fields of an operator's receipt, from the JSON Schema of the tool's result.

import { h } from "../lib/dom.js";
import { words } from "../lib/format.js";
import { typedInput, valueOf } from "../lib/typed.js";

/** What each input holds, under the words of its label. */
export const namedTexts = (typed) =>
  Object.entries(typed).map(([name, text]) => {
    const [, part, at] = name.match(/^(name|value) (\d+)$/) ?? [];
    return [part ? `${part} ${Number(at) + 1}` : words(name.replace(/^field /, "")), text];
  });

export class ReceiptForm {
  /** `typed` has what each input holds, by the input's name. */
  constructor(schema, typed) {
    this.root = schema ?? {};
    this.typed = typed;
    const [only, ...others] = this.#optionsOf(this.root);
    const isRecord = !others.length && [undefined, "object"].includes(only?.type);
    this.shape = isRecord ? (only ?? {}) : null;
  }

  view(onType) {
    const input = (name, label, schema) =>
      typedInput(this.#kindOf(schema), label, this.typed[name] ?? "", (text) => onType(name, text));
    const inputs = this.#isOpen()
      ? [...this.#pairs(), []].map((_, at) =>
          h(
            "div.pair",
            null,
            input(`name ${at}`, `Name ${at + 1}`, {}),
            input(`value ${at}`, `Value ${at + 1}`, this.#valueSchema()),
          ),
        )
      : this.#fields().map(({ name, label, schema, isRequired }) =>
          input(name, isRequired ? label : `${label} (optional)`, schema),
        );
    return h(
      "fieldset",
      null,
      h("legend", null, "Receipt"),
      h(
        "p.hint",
        null,
        "What the tool would have returned. The user sees it. Leave it all empty if you have none.",
      ),
      inputs,
    );
  }

  /** Undefined if nothing is filled in. Throws an error that says what to correct. */
  value() {
    const fields = this.#isOpen() ? this.#namedFields() : this.#fields();
    const filled = fields.filter(({ name }) => this.#text(name));
    if (!filled.length) return undefined;
    const missing = fields.find((it) => it.isRequired && !filled.includes(it));
    if (missing) throw new Error(`Fill in “${missing.label}” too, or leave the whole receipt empty.`);
    const entries = filled.map((it) => [it.key, this.#converted(it)]);
    return this.shape ? Object.fromEntries(entries) : entries[0][1];
  }

  /** The result is a dictionary, or has no declared type, so the operator names its fields. */
  #isOpen() {
    return this.shape && !this.shape.properties;
  }

  #valueSchema() {
    const { additionalProperties } = this.shape;
    return typeof additionalProperties === "object" ? additionalProperties : {};
  }

  #fields() {
    if (!this.shape) return [{ name: "result", label: "result", schema: this.root, isRequired: true }];
    return Object.entries(this.shape.properties).map(([key, schema]) => ({
      key,
      name: `field ${key}`,
      label: words(key),
      schema,
      isRequired: this.shape.required?.includes(key),
    }));
  }

  /** Up to the last one that has any text. */
  #pairs() {
    const used = Object.keys(this.typed).filter((name) => /^(name|value) /.test(name) && this.#text(name));
    const length = Math.max(0, ...used.map((name) => Number(name.split(" ")[1]) + 1));
    return Array.from({ length }, (_, at) => [this.#text(`name ${at}`), `value ${at}`]);
  }

  #namedFields() {
    const pairs = this.#pairs().filter(([key, name]) => key || this.#text(name));
    const keys = pairs.map(([key]) => key);
    if (keys.includes("") || new Set(keys).size < keys.length)
      throw new Error("Give each value of the receipt a name of its own, such as payment_id.");
    return pairs.map(([key, name]) => ({
      key,
      name,
      label: key,
      schema: this.#valueSchema(),
      isRequired: true,
    }));
  }

  #text(name) {
    return this.typed[name]?.trim() ?? "";
  }

  #optionsOf(schema) {
    const own = schema.$ref ? (this.root.$defs?.[schema.$ref.split("/").at(-1)] ?? {}) : schema;
    const options = own.anyOf ?? own.oneOf;
    return options ? options.flatMap((it) => this.#optionsOf(it)) : own.type === "null" ? [] : [own];
  }

  #kindOf(schema) {
    const options = this.#optionsOf(schema);
    const choicesOf = (it) =>
      it.enum ?? ("const" in it ? [it.const] : it.type === "boolean" && [true, false]);
    if (options.every(choicesOf)) return options.flatMap(choicesOf);
    if (options.some((it) => [undefined, "string"].includes(it.type))) return "text";
    return options.every((it) => ["integer", "number"].includes(it.type)) ? "number" : "json";
  }

  #converted({ name, label, schema }) {
    return valueOf(this.#kindOf(schema), label, this.#text(name));
  }
}
