// Server-sent events over fetch. EventSource can send neither a token nor a body.

import { parse } from "../lib/json.js";
import { checkCredentials, orOffline, request } from "./api.js";
import { Problem } from "./problem.js";

// The server sends a comment more often than this, so a longer silence is a dead connection.
const SILENCE_MS = 60_000;

/** Yields each event past `after`. Throws a `Problem` if the server reports one or the connection breaks. */
export async function* events(route, { after, body, headers, signal }) {
  const hangUp = new AbortController();
  const response = await request(route, {
    body,
    headers: { Accept: "text/event-stream", ...(after && { "Last-Event-ID": after }), ...headers },
    signal: AbortSignal.any([signal, hangUp.signal]),
  });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  try {
    while (true) {
      const watchdog = setTimeout(() => hangUp.abort(), SILENCE_MS);
      const { done, value } = await orOffline(reader.read()).finally(() => clearTimeout(watchdog));
      if (done) return;
      const blocks = (rest + value).split(/\r?\n\r?\n/);
      rest = blocks.pop();
      for (const block of blocks) {
        const data = field(block, "data");
        if (field(block, "event") === "error") {
          const problem = new Problem(parse(data));
          checkCredentials(problem);
          throw problem;
        }
        if (data) yield parse(data);
      }
    }
  } finally {
    hangUp.abort();
  }
}

function field(block, name) {
  const lines = block.split(/\r?\n/).filter((line) => line.startsWith(`${name}:`));
  return lines.map((line) => line.slice(name.length + 1).trim()).join("\n");
}
