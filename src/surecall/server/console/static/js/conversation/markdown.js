// The trees of a conversation's answers. The server parses their Markdown.

import { redraw } from "../lib/screen.js";
import { pause } from "../lib/waiting.js";
import { post } from "../net/api.js";

// The server's limits for one request.
export const MAX_CHARACTERS = 32_000;
export const MAX_TEXTS = 100;
const STREAM_PAUSE_MS = 700;

const plain = (text) => (text ? [{ tag: "p", children: [text] }] : []);

export class Markdown {
  #trees = new Map();
  #streamed = { text: "", tree: [] };
  #isParsingStream = false;

  constructor(signal) {
    this.signal = signal;
  }

  /** Call it before `turns` are shown, so that an answer does not change its shape under the reader. */
  async prepare(turns) {
    const answers = turns.flatMap((turn) => turn.entries).filter((entry) => entry.kind === "assistant");
    const texts = [...new Set(answers.map((entry) => entry.text))];
    for (const batch of batches(texts.filter((text) => !this.#trees.has(text)))) {
      const trees = await treesOf(batch);
      batch.forEach((text, at) => this.#trees.set(text, trees[at]));
    }
  }

  treeOf(text) {
    return this.#trees.get(text) ?? plain(text);
  }

  /** For an answer that is still coming. Its whole lines are parsed now and then, and the rest is plain. */
  treeSoFar(text) {
    if (!text.startsWith(this.#streamed.text)) this.#streamed = { text: "", tree: [] };
    const lines = text.slice(0, text.lastIndexOf("\n") + 1);
    if (lines !== this.#streamed.text && lines.length <= MAX_CHARACTERS) this.#parseStream(lines);
    return [...this.#streamed.tree, ...plain(text.slice(this.#streamed.text.length))];
  }

  /** Without its markup, for a screen reader. */
  textOf(text) {
    const flat = (node) => node.children?.map(flat).join(SEPARATORS[node.tag] ?? "") ?? node;
    return this.treeOf(text).map(flat).join("\n");
  }

  async #parseStream(text) {
    if (this.#isParsingStream || this.signal.aborted) return;
    this.#isParsingStream = true;
    const [tree] = await treesOf([text]).catch(() => [plain(text)]);
    this.#streamed = { text, tree };
    redraw();
    await pause(STREAM_PAUSE_MS, this.signal);
    this.#isParsingStream = false;
    redraw();
  }
}

const SEPARATORS = { ul: "\n", ol: "\n", li: "\n", blockquote: "\n", table: "\n", tbody: "\n", tr: ", " };

/** A text that the server refuses is still shown. */
function treesOf(texts) {
  return post("markdown", { texts }).then(
    ({ trees }) => trees,
    (problem) => (problem.isRefusal ? texts.map(plain) : Promise.reject(problem)),
  );
}

function* batches(texts) {
  let [batch, size] = [[], 0];
  for (const text of texts.filter((it) => it.length <= MAX_CHARACTERS)) {
    if (size + text.length > MAX_CHARACTERS || batch.length === MAX_TEXTS) {
      yield batch;
      [batch, size] = [[], 0];
    }
    batch.push(text);
    size += text.length;
  }
  if (batch.length) yield batch;
}
