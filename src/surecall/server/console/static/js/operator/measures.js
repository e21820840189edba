// Charts of the four stages of a turn. docs/how-to/monitoring.md defines each figure.

import { now } from "../lib/clock.js";
import { h } from "../lib/dom.js";
import { counted, duration, number, percent } from "../lib/format.js";
import { link } from "../lib/route.js";
import { badge, bar, button, emptyState } from "../lib/widgets.js";
import { get } from "../net/api.js";
import { Resource } from "../net/resource.js";
import { readingView } from "../panes.js";

const PERIODS = { "24h": ["24 hours", 1], "7d": ["7 days", 7], "30d": ["30 days", 30] };
const SOURCES = {
  gemini: ["accent", "Gemini"],
  stand_in: ["warn", "Stand-in: says nothing about Gemini"],
  no_reply: ["bad", "No reply from the model"],
};
// Each bar is a figure, its label, its tone, and why it may have no sample. The first is the stage's headline.
const STAGES = [
  [
    "Select",
    "Did the model choose the right tools?",
    [["selection", "Right by feedback", "good", "Use “Label the right tools” beside a turn."]],
  ],
  [
    "Fill",
    "Were the arguments valid?",
    [["first_pass_arguments", "Valid at first try", "good", "No tool was called."]],
  ],
  [
    "Execute",
    "Did the tools work?",
    [
      ["succeeded", "Succeeded", "good", "No call ran."],
      ["timed_out", "Timed out", "bad", "No call ran."],
      ["duplicates_blocked", "Duplicate writes blocked", "accent", "No write was called."],
    ],
  ],
  [
    "Answer",
    "Did the answer match the results?",
    [
      ["unflagged", "Passed the check", "good", "No answer was checked."],
      ["wrong_by_check", "Wrong after success: check", "bad", "No such answer was checked."],
      ["wrong_by_judge", "Wrong after success: judge", "bad", "None was judged."],
      ["wrong_by_feedback", "Wrong after success: feedback", "bad", "None was rated."],
    ],
  ],
];

export class MeasuresPage {
  constructor(_, [period], signal) {
    this.period = Object.hasOwn(PERIODS, period) ? period : "7d";
    const since = () => new Date(now() - PERIODS[this.period][1] * 86_400_000).toISOString();
    this.report = new Resource(signal, () => get("operator/metrics", { since: since() }));
    this.report.refresh();
  }

  view() {
    const report = this.report.value;
    const periods = Object.entries(PERIODS).map(([name, [label]]) =>
      h("a", { href: link("measures", name), "aria-current": name === this.period ? "page" : null }, label),
    );
    return h(
      "main.pane.main.measures",
      { tabindex: -1 },
      h(
        "header.pane-header",
        null,
        h("div.titles", null, h("h1", null, "Measures")),
        h("nav.segments", { "aria-label": "Period" }, periods),
        button("small on-desktop", { onclick: () => this.report.refresh() }, "Refresh"),
      ),
      h(
        "div.scrolls",
        { tabindex: 0 },
        readingView(this.report),
        report?.agents.map(agentView),
        report?.agents.length === 0 &&
          emptyState(
            "chart",
            "Nothing to measure yet",
            `No turn has ended in the last ${PERIODS[this.period][0]}.`,
          ),
      ),
    );
  }
}

function agentView(agent) {
  return h(
    "section.agent",
    null,
    h(
      "header",
      null,
      h("h2", null, agent.agent),
      badge(...SOURCES[agent.source]),
      h("span.hint", null, agent.models.join(", ")),
    ),
    h(
      "dl.totals",
      null,
      total("Turns", number(agent.turns)),
      total("Calls", number(agent.calls)),
      total("Rounds a turn", agent.rounds.value?.toFixed(2)),
      total("Call time, p95", p95(agent)),
      total("Tokens", number(agent.cost.tokens)),
      total("Cached input", agent.cached.of ? percent(agent.cached) : undefined),
      total(...cost(agent.cost)),
    ),
    h(
      "div.stages",
      null,
      STAGES.map((stage, place) => stageView(withUnflagged(agent), stage, place)),
    ),
    agent.tools.length > 0 && toolTable(agent.tools.map(withUnflagged)),
  );
}

/** So that higher is better on every dial. */
function withUnflagged(figures) {
  const { count, of } = figures.flagged;
  return { ...figures, unflagged: { count: of - count, of, value: of ? 1 - count / of : null } };
}

const p95 = ({ p95_seconds }) => (p95_seconds === null ? null : duration(p95_seconds));
const total = (name, value) =>
  h("div", null, h("dt", null, name), h("dd", { class: !value && "none" }, value ?? "Not measured"));

function cost({ dollars, priced }) {
  const name =
    priced.count && priced.count < priced.of ? `Cost of ${counted(priced.count, "priced turn")}` : "Cost";
  return [name, dollars === null ? "Unpriced" : `$${Number(dollars).toFixed(dollars < 1 ? 4 : 2)}`];
}

function stageView(figures, [name, question, [headline, ...others]], place) {
  const [figure, label, tone, whyNone] = headline;
  const ratio = figures[figure];
  return h(
    "section.panel.stage",
    { "aria-label": name },
    h("h3", null, h("span.step", null, place + 1), name),
    h("p.hint", null, question),
    h(
      "div.headline",
      { class: tone },
      h("div.dial", null, ring(ratio), h("b", null, ratio.of ? percent(ratio) : "–")),
      h(
        "p",
        null,
        h("b", null, label),
        h("span.hint", null, ratio.of ? sample(ratio) : `Not measured. ${whyNone}`),
      ),
    ),
    others.map(([other, ...rest]) => barView(figures[other], ...rest)),
  );
}

const sample = ({ count, of }) => `${number(count)} of ${number(of)}`;

function ring({ value }) {
  const circle = { cx: 20, cy: 20, r: 17, pathLength: 1 };
  return h(
    "svg",
    { viewBox: "0 0 40 40", "aria-hidden": true },
    h("circle.track", { ...circle, class: value === null && "unmeasured" }),
    value > 0 && h("circle.filled", { ...circle, "stroke-dasharray": value < 1 ? `${value} 1` : null }),
  );
}

function barView(ratio, label, tone, whyNone) {
  const reading = ratio.of ? [h("b", null, percent(ratio)), ` (${sample(ratio)})`] : "Not measured";
  return h(
    "div.figure",
    { class: tone },
    h("p", null, label, h("span", { title: ratio.of ? null : whyNone }, reading)),
    ratio.of > 0 && bar(ratio),
  );
}

function toolTable(tools) {
  const headlines = STAGES.map(([name, , [[figure, label, tone]]]) => ({
    title: `${name}: ${label.toLowerCase()}`,
    figure,
    tone,
  }));
  const cell = (tool, { figure, tone, title }) => {
    const ratio = tool[figure];
    const reading = ratio.of
      ? [h("b", null, percent(ratio)), ` (${sample(ratio)})`, bar(ratio)]
      : h("span.hint", null, "Not measured");
    return h("td", { class: tone, "data-column": title }, reading);
  };
  const line = (tool) =>
    h(
      "tr",
      null,
      h("th", { scope: "row" }, h("code", null, tool.tool), h("small", null, tool.version ?? "no version")),
      h("td", { "data-column": "Calls" }, number(tool.calls)),
      headlines.map((column) => cell(tool, column)),
      h("td", { "data-column": "p95" }, p95(tool) ?? h("span.hint", null, "Not measured")),
    );
  const titles = ["Tool", "Calls", ...headlines.map(({ title }) => title), "p95"];
  return h(
    "section.panel",
    null,
    h(
      "table.tools",
      null,
      h("caption", null, "By tool and version"),
      h(
        "thead",
        null,
        h(
          "tr",
          null,
          titles.map((title) => h("th", { scope: "col" }, title)),
        ),
      ),
      h("tbody", null, tools.map(line)),
    ),
  );
}
