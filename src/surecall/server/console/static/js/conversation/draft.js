// What a person has typed and attached, and not sent. The text survives a reload, and the files a new sign-in.

import { number, size } from "../lib/format.js";
import { redraw } from "../lib/screen.js";
import { keep, kept, newId, recall, slot } from "../lib/storage.js";

// The server checks these again. Here they save reading and sending what it would refuse.
export const MAX_CHARACTERS = 32_000;
export const MAX_FILES = 20;
export const MAX_TOTAL_BYTES = 14_000_000;

const drafts = new Map();

export class Draft {
  files = [];
  problem = null;
  /** How many files are still being read. */
  reading = 0;
  #restored = null;

  /** `place` is a conversation's route, or "new". The `action` of taking over has a draft of its own. */
  static of(place, action) {
    const name = `${action === "handoff" ? "reason" : "draft"} ${place}`;
    if (!drafts.has(slot(name))) drafts.set(slot(name), new Draft(name));
    return drafts.get(slot(name));
  }

  /** Where there is text. */
  static places() {
    return kept("draft ");
  }

  constructor(name) {
    this.name = name;
    this.text = recall(name) ?? "";
  }

  get isEmpty() {
    return !this.text.trim() && !this.files.length;
  }

  /** Why the text cannot be sent, if it cannot. */
  get excess() {
    const length = this.text.length > MAX_CHARACTERS && [...this.text.trim()].length;
    if (length <= MAX_CHARACTERS) return null;
    return new Error(
      `This has ${number(length)} characters, and a message takes ${number(MAX_CHARACTERS)}. Shorten it, or send it in parts.`,
    );
  }

  type(text) {
    // The server refuses NUL, which comes only by pasting and cannot be seen.
    this.text = text.replaceAll("\0", "");
    // A problem with a file lasts until the files change.
    if (!this.files.length) this.problem = null;
    keep(this.name, this.text);
    redraw();
  }

  async attach(chosen) {
    const bytes = [...this.files.map(bytesOf), ...chosen.map((file) => file.size)].reduce(
      (sum, it) => sum + it,
      0,
    );
    this.problem = null;
    if (this.files.length + chosen.length > MAX_FILES) {
      this.problem = new Error(`A message takes ${MAX_FILES} files at most. Choose fewer.`);
    } else if (bytes > MAX_TOTAL_BYTES) {
      this.problem = new Error(
        `These files come to ${size(bytes)}. A message takes ${size(MAX_TOTAL_BYTES)} at most.`,
      );
    } else {
      this.reading += 1;
      await Promise.all(chosen.map(encoded)).then(
        (files) => (this.files = [...this.files, ...files]),
        (problem) => (this.problem = problem),
      );
      this.reading -= 1;
    }
    redraw();
  }

  detach(file) {
    this.files = this.files.filter((other) => other !== file);
    this.problem = null;
    redraw();
  }

  /** Empties the draft into an item for the outbox. */
  take(action, fallback) {
    const body = {
      text: this.text.trim().toWellFormed() || fallback,
      ...(this.files.length && { files: this.files }),
    };
    // Taken back and sent unchanged, it is still the one message, which may have arrived meanwhile.
    const earlier = this.#restored;
    const compared = earlier?.lacksFiles ? { text: body.text } : body;
    const isSame = earlier?.action === action && JSON.stringify(earlier.body) === JSON.stringify(compared);
    const key = isSame ? earlier.key : newId();
    this.#restored = this.problem = null;
    this.files = [];
    this.type("");
    return { key, action, body };
  }

  /** Takes an unsent message back, ahead of anything typed since. */
  restore(item, { mayHaveArrived, problem = null }) {
    if (!item.card) {
      this.#restored = mayHaveArrived ? item : null;
      this.files = [...(item.body.files ?? []), ...this.files];
      this.type([item.body.text, this.text].filter(Boolean).join("\n"));
    }
    this.problem = problem;
  }

  moveTo(other) {
    other.files = this.files;
    other.type(this.text);
    this.files = [];
    this.type("");
  }
}

export const bytesOf = (file) =>
  Math.floor((file.data.length * 3) / 4) - (file.data.slice(-2).split("=").length - 1);

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve({ name: file.name, data: reader.result.split(",")[1] ?? "" });
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Is it a folder?`));
    reader.readAsDataURL(file);
  });
}
