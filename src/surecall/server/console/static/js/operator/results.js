// What the model was told of a call, beside what the tool returned.

import { h } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { button, download, fields } from "../lib/widgets.js";

const MAX_SHOWN_CHARACTERS = 20_000;

const bare = (line) => line.trim().replace(/,$/, "");

export function resultsView({ view, raw, resolution }) {
  const [told, returned] = [view, raw].map((value) => JSON.stringify(value, null, 1));
  const seen = new Set(told.split("\n").map(bare));
  return h(
    "div.beside",
    null,
    figure(
      "The model saw",
      block(told, () => false),
    ),
    resolution
      ? figure(`Resolved by ${resolution.by}`, [
          h("p.hint", { dir: "auto" }, resolution.reason),
          fields(resolution.receipt),
        ])
      : figure(
          "The tool returned",
          raw === null
            ? h("p.none", null, "No result is recorded.")
            : block(
                returned,
                (line) => /[\p{L}\d]/u.test(line) && !seen.has(bare(line)) && !seen.has(`"data": ${line}`),
              ),
        ),
  );
}

function figure(title, content) {
  return h("figure.json", null, h("figcaption", null, title), content);
}

function block(text, wasWithheld) {
  const lines = text.slice(0, MAX_SHOWN_CHARACTERS).split(/(?<=\n)/);
  const drawn = lines.map((line) => (wasWithheld(line) ? h("mark", null, line) : line));
  const saveAll = () => download(new Blob([text]), "result.json");
  return [
    h("pre", { tabindex: 0 }, drawn),
    drawn.some((line) => line.tag) &&
      h("small", null, h("mark", null, "Marked"), ": not as the model saw it"),
    text.length > MAX_SHOWN_CHARACTERS &&
      button("small", { onclick: saveAll }, `Download all ${number(text.length)} characters`),
  ];
}
