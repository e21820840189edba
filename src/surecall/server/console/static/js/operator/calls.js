// Each turn's calls, with what the model was told beside what the tool returned.

import { canBeRated, delegateOf, standingOf } from "../chat/turn.js";
import { hasEnded } from "../conversation/timeline.js";
import { cached, h } from "../lib/dom.js";
import { counted, duration, words } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { badge, button, emptyState, facts, iconButton, submitting } from "../lib/widgets.js";
import { paneHeader, showPane } from "../panes.js";
import { writeLink } from "./links.js";
import { resultsView } from "./results.js";

const VERDICTS = {
  passed: ["good", "check"],
  refused: ["bad", "cross"],
  failed: ["bad", "alert"],
  not_reached: ["plain", null],
};

export function callsButton() {
  return button("small until-wide", { onclick: () => showPane("calls") }, icon("calls"), "Calls");
}

export function callsView(session) {
  const turns = session?.timeline.turns().filter((turn) => turn.responses?.length || turn.detail) ?? [];
  const view = (turn) =>
    cached(turn.message_id, [turn.entries, session.labels.value], () => turnCalls(session, turn));
  return [
    paneHeader(
      "Calls",
      session && workflowLink(session),
      iconButton("cross", "Close the calls", { class: "until-wide", onclick: () => showPane("main") }),
    ),
    turns.length
      ? h("div.scrolls", { key: session.route, "data-follows": "" }, turns.map(view))
      : emptyState(
          "calls",
          "No calls yet",
          "Each call appears here with its checks, what the model was told, and what the tool returned.",
        ),
  ];
}

function workflowLink({ me, timeline: { record } }) {
  if (!record || !/^https?:/.test(me.temporal_ui)) return null;
  const href = `${me.temporal_ui.replace(/\/$/, "")}/workflows/${encodeURIComponent(record.workflow_id)}`;
  return h(
    "a.button.small",
    { href, target: "_blank", rel: "noreferrer" },
    "Open in Temporal",
    icon("external"),
  );
}

function turnCalls(session, turn) {
  const [{ entries }, labels] = [turn, session.labelsOf(turn)];
  const calls = entries.flatMap((entry, place) =>
    entry.kind === "call" ? [callView(entry, entries[place - 1], turn)] : [],
  );
  return h(
    "section.turn-calls",
    { "data-turn": turn.message_id },
    h("h3", { dir: "auto" }, entries[0]?.text?.slice(0, 200) || "Files"),
    rounds(turn.responses),
    turn.responses.flatMap(ownWork),
    calls.length ? calls : hasEnded(turn) && h("p.hint", null, "No tool was called."),
    turn.detail &&
      h(
        "p.note.plain",
        null,
        h("span", null, h("b", null, words(turn.reason ?? turn.status), ": "), turn.detail),
      ),
    turn.flags.map(({ kind, text }) =>
      h("p.note.warn", null, icon("alert"), h("span", null, h("b", null, `Flagged ${words(kind)}: `), text)),
    ),
    labels.judge &&
      h(
        "p.note.plain",
        null,
        h("span", null, h("b", null, `Judged ${labels.judge.verdict}: `), labels.judge.reason),
      ),
    canBeRated(turn) && toolLabels(session, turn),
  );
}

function rounds(responses) {
  if (!responses.length) return null;
  const total = (name) => responses.reduce((sum, response) => sum + response[name], 0);
  const models = new Set(
    responses.map(({ model, stand_in }) => (stand_in ? "stand-in" : model)).filter(Boolean),
  );
  const parts = [
    counted(responses.length, "model round"),
    duration(total("seconds")),
    counted(total("tokens"), "token"),
  ];
  return h("p.hint", null, [...parts, ...models].join(" · "));
}

/** What the model did by itself: its thinking, and its use of Gemini's own tools. */
function ownWork({ thoughts, queries, urls, code }) {
  const work = { Thought: thoughts ? [thoughts] : [], Searched: queries, Opened: urls, Ran: code };
  return Object.entries(work).flatMap(([label, texts]) =>
    texts.map((text) => h("p.note.plain", null, h("span", null, h("b", null, `${label}: `), text))),
  );
}

function callView(call, before, turn) {
  const [tone, , label] = standingOf(call, before?.kind === "card" && before, turn);
  const tries = call.attempts > 1 && ` in ${call.attempts} tries`;
  return h(
    "details.call",
    { open: true, "data-depth": call.depth || null },
    h(
      "summary",
      null,
      delegateOf(call),
      h("code", null, call.tool),
      badge(tone, label),
      call.preloaded && h("span.hint", null, "preloaded"),
      call.seconds > 0 && h("span.took", null, duration(call.seconds), tries),
    ),
    call.outcome &&
      h("ul.verdicts", { "aria-label": "Verdicts" }, Object.entries(call.verdicts).map(verdictView)),
    h(
      "p.arguments",
      null,
      h("span.unseen", null, "Arguments: "),
      h("code", null, JSON.stringify(call.arguments)),
    ),
    call.view && resultsView(call),
    h(
      "details.identifiers",
      null,
      h("summary", null, "IDs"),
      facts([
        ["effect", call.effect],
        ["call", call.call_id],
        ["asked by call", call.parent_call_id],
        ["ledger key", call.ledger_key && h("a", { href: writeLink(call.ledger_key) }, call.ledger_key)],
        ["response", call.response_id],
        ["trace", call.trace_id],
        ["tool version", call.version],
      ]),
    ),
  );
}

function verdictView([name, verdict]) {
  const [tone, symbol] = VERDICTS[verdict];
  return h(
    "li",
    { class: tone },
    symbol && icon(symbol),
    `${name} `,
    h("span", { class: verdict === "passed" && "unseen" }, words(verdict)),
  );
}

/** The selection figure counts only turns that have this label. */
function toolLabels(session, turn) {
  const given = session.labelsOf(turn).tools;
  const called = new Set(turn.entries.filter((entry) => entry.kind === "call").map((call) => call.tool));
  const save = async ({ target }) => {
    await session.label(turn, { tools: target.tools.value.split(/[\s,，;]+/).filter(Boolean) });
    // A field that has been typed in would no longer follow a colleague's label.
    if (!session.problem) target.reset();
  };
  return h(
    "details.labelling",
    null,
    h(
      "summary",
      null,
      given ? `Should have called: ${given.join(", ") || "nothing"}` : "Label the right tools",
    ),
    h(
      "form",
      { onsubmit: submitting(save) },
      h(
        "label",
        null,
        "Tools that this turn should have called",
        h("input", {
          name: "tools",
          pattern: "[\\w.:\\s,，;\\-]*",
          title: "Tool names, separated by commas",
          spellcheck: "false",
          autocapitalize: "off",
          defaultValue: (given ?? [...called]).join(", "),
        }),
      ),
      button("small", { type: "submit" }, "Save"),
    ),
  );
}
