// Runs the official client. Each line of input is a command, and its last line of output has `done`.
const { HttpAgent } = require("@ag-ui/client");
const { createInterface } = require("node:readline");

const agents = new Map();
const print = (value) => process.stdout.write(`${JSON.stringify(value)}\n`);
let complaints = [];
console.warn = (...words) => complaints.push(words.join(" "));
console.error = () => {}; // A run that fails also throws.

async function run({ page, url, headers, threadId, add, parameters, canned }) {
  if (!agents.has(page)) agents.set(page, new HttpAgent({ url, threadId }));
  const agent = Object.assign(agents.get(page), { url, headers });
  if (canned !== undefined) {
    agent.fetch = async () => new Response(canned, { headers: { "Content-Type": "text/event-stream" } });
    agent.pendingInterrupts = [];
  }
  agent.addMessages(add);
  const events = [];
  let error = null;
  complaints = [];
  try {
    await agent.runAgent(parameters, {
      onEvent: ({ event }) => void events.push(event.type === "MESSAGES_SNAPSHOT" ? { type: event.type } : event),
      onTextMessageContentEvent: ({ event, textMessageBuffer }) => void print({ text: textMessageBuffer + event.delta }),
    });
  } catch (thrown) {
    error = { status: thrown.status, message: thrown.message };
  }
  print({ done: { events, error, complaints, messages: agent.messages, interrupts: agent.pendingInterrupts } });
}

(async () => {
  for await (const line of createInterface({ input: process.stdin })) await run(JSON.parse(line));
})();
