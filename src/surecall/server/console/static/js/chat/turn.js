// One turn of the thread: a message and all that followed it.

import { fileChip, fileList } from "../conversation/files.js";
import { hasEnded } from "../conversation/timeline.js";
import { HANDED_BACK, statement, stateOf, waitsForUser, WRITE_STATES } from "../conversation/wording.js";
import { h } from "../lib/dom.js";
import { exactly, words } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { iconButton } from "../lib/widgets.js";
import { answerView, sourcesView } from "./answer.js";
import { cardView, receiptView, requestView } from "./card.js";

const STAFF_NOTES = {
  notice: "The application told the model",
  hand_off: "took over",
  hand_back: "handed back",
};
const STOPS = {
  cancelled: "Stopped.",
  superseded: null,
  interrupted: "This answer was interrupted.",
};
const BENIGN = ["DECLINED", "SUPERSEDED", "EXPIRED", "NOT_RUN"];
const UNDER_WAY = ["awaiting_approval", "pending", "unknown"];
// Outcomes of a call that are a state of its write, and no fault.
const STATE_OUTCOMES = ["AWAITING_APPROVAL", "PENDING", "SIMULATED"];

export function turnView(session, turn) {
  const isRunning = turn.status === "unfinished";
  const isStored = (text) => turn.entries.some((entry) => entry.kind === "assistant" && entry.text === text);
  const streamed = turn.streamed && !isStored(turn.streamed) && turn.streamed;
  const entries = streamed
    ? [...turn.entries, { kind: "assistant", text: streamed, isStreaming: true }]
    : turn.entries;
  const isBusy = isRunning && !streamed && !entries.some((entry) => entry.kind === "call" && !entry.outcome);
  return h(
    "article.turn",
    { key: turn.message_id, "data-turn": turn.message_id },
    turn.opened_by === "hand_back" && !session.asStaff && h("p.aside", null, HANDED_BACK),
    entries.map((_, place) => entryView(session, turn, entries, place)),
    isBusy &&
      entries[0]?.kind !== "reply" &&
      h("p.thinking", { role: "img", "aria-label": "Working" }, h("i"), h("i"), h("i")),
    turn.status === "stopped" && stopNote(session, turn),
    canBeRated(turn) && rating(session, turn),
  );
}

function entryView(session, turn, entries, place) {
  const entry = entries[place];
  if (entry.kind === "call") return callView(session, turn, entries, place);
  if (entry.kind === "resolved") return newsView(session, entry.write);
  if (entry.kind === "card") return null;
  if (entry.kind in STAFF_NOTES) return staffNote(session, entry);
  return saidView(session, entry);
}

/** Only what is stored has `at`. */
export function saidView(session, { kind, text, at, author, files, isStreaming, agent, output, citations }) {
  const isOwn = kind === (session.asStaff ? "reply" : "user");
  const user = session.timeline.record?.user;
  const speaker = {
    user: session.asStaff ? user : "You",
    reply: author ? `${author} · staff` : "Staff",
    assistant: agent ?? session.agent,
  }[kind];
  const { markdown } = session.feed;
  const treeOf = (it) => (isStreaming ? markdown.treeSoFar(it) : markdown.treeOf(it));
  const isLabelled = kind === "reply" || session.asStaff || Boolean(agent);
  return h(
    "div.said",
    { class: `${kind} ${isOwn ? "own" : ""} ${isStreaming ? "streaming" : ""}`, title: at && exactly(at) },
    h("span", { class: isLabelled ? "speaker" : "unseen" }, speaker),
    at
      ? fileList(session, files)
      : files?.length > 0 &&
          h(
            "div.files",
            null,
            files.map((file) => fileChip(file)),
          ),
    outputView(output),
    text && (kind === "assistant" ? answerView(treeOf(text)) : h("p.text", { dir: "auto" }, text)),
    sourcesView(citations),
  );
}

export function outputView(output) {
  return output != null && h("p.text", null, h("code", null, JSON.stringify(output, null, 2)));
}

function staffNote(session, { kind, author, text }) {
  if (!session.asStaff) return null;
  return h(
    "p.aside",
    null,
    h("b", null, [author, STAFF_NOTES[kind]].filter(Boolean).join(" "), ": "),
    h("bdi", null, text),
  );
}

/** The call, then its card, then its receipt. The transcript puts a card just before its call. */
function callView(session, turn, entries, place) {
  const call = entries[place];
  const card = entries[place - 1]?.kind === "card" && entries[place - 1];
  const isLastOfWrite = !entries
    .slice(place + 1)
    .some((it) => it.kind === "call" && it.write?.key === call.write?.key);
  return [
    progress(session, call, card, turn),
    card && cardView(session, card),
    fileList(session, call.files),
    call.write && isLastOfWrite && outcomeView(session, call),
  ];
}

const asideOn = (write, text) => h("p.aside", null, h("bdi", null, statement(write.summary)), `: ${text}`);

function outcomeView(session, { write, write_state }) {
  const request = session.timeline.requestFor(write);
  if (request)
    return waitsForUser(request)
      ? asideOn(write, "nothing is done yet, and the plan to approve is shown below.")
      : requestView(session, request);
  // Late news has a receipt of its own, and one write gets one receipt.
  if (write.state !== "succeeded" && session.timeline.settledLate.has(write.key))
    return asideOn(write, "the outcome came later, and is shown below.");
  const hasStarted = write.state === "awaiting_approval" && write_state === "in_flight";
  return receiptView(hasStarted ? { ...write, state: write_state } : write);
}

function newsView(session, write) {
  const isOutdated =
    UNDER_WAY.includes(write.state) && session.timeline.settledLate.get(write.key) !== write.state;
  return isOutdated ? asideOn(write, `${stateOf(write)[2].toLowerCase()} at that time.`) : receiptView(write);
}

export function standingOf(call, card, turn) {
  const [then, now] = [call.write?.state, call.write_state].map((state) => WRITE_STATES[state]);
  const labelled = ([tone, symbol, title]) => [tone, symbol, title.toLowerCase()];
  if (STATE_OUTCOMES.includes(call.outcome)) return labelled(now ?? WRITE_STATES[call.outcome.toLowerCase()]);
  const isSettled = now && !["unknown", "in_flight"].includes(call.write_state);
  if (then && isSettled && now[2] !== then[2]) return labelled(now);
  if (call.transferred_to) return ["good", "check", `${call.transferred_to} takes over`];
  if (call.outcome === "OK") return ["good", "check", "done"];
  if (call.outcome === "HANDED_OFF") return ["warn", "person", "handed off"];
  if (BENIGN.includes(call.outcome)) return ["plain", "cross", words(call.outcome)];
  if (call.outcome)
    return [call.outcome === "OUTCOME_UNKNOWN" ? "warn" : "bad", "alert", words(call.outcome)];
  if (call.delegated_to && turn.status === "awaiting_confirmation") return ["plain", "clock", "waiting"];
  if (card?.state === "pending") return ["accent", "clock", "waiting for approval"];
  return hasEnded(turn) ? ["plain", "cross", "not answered"] : ["accent", "spinner", "running"];
}

export const delegateOf = (call) => call.depth > 0 && h("bdi.delegate", null, `${call.agent}: `);

function progress(session, call, card, turn) {
  const [tone, symbol, exact] = standingOf(call, card, turn);
  const label = tone === "bad" && !session.me.operator ? "not done" : exact;
  return h(
    "p.progress",
    { class: tone, "data-depth": call.depth || null },
    icon(symbol),
    delegateOf(call),
    h("code", null, call.tool),
    h("span", null, label),
  );
}

function stopNote({ me }, { reason }) {
  const cause = me.operator && reason ? `: ${words(reason)}` : "";
  const text = Object.hasOwn(STOPS, reason) ? STOPS[reason] : `The assistant could not finish${cause}.`;
  return text && h("p.aside", null, text);
}

export function canBeRated(turn) {
  const isByModel = turn.status !== "stopped" && turn.status !== "handed_off" && turn.reason !== "imported";
  return hasEnded(turn) && isByModel && turn.entries.some((entry) => entry.kind === "assistant");
}

function rating(session, turn) {
  const given = session.labelsOf(turn).right;
  const choice = (right, label) =>
    iconButton("thumb", label, {
      class: right ? "" : "flipped",
      "aria-pressed": given === right,
      onclick: () => session.label(turn, { right }),
    });
  return h("div.rating", null, choice(true, "Right answer"), choice(false, "Wrong answer"));
}
