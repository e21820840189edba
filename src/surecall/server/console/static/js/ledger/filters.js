// The ledger's filters. They are kept in the page's address, so that a link shows the same writes.

import { WRITE_STATES } from "../conversation/wording.js";
import { h } from "../lib/dom.js";
import { submitting } from "../lib/widgets.js";

const NAMES = ["state", "tool", "from", "to"];
const INCIDENT = "incident";
const FIRST_DAY = "1970-01-02";
const LAST_DAY = "9998-12-31";
const STATES = [
  ["", "Any state"],
  ...Object.entries(WRITE_STATES).map(([state, [, , title]]) => [state, title]),
  [INCIDENT, "With an incident"],
];
// Users are told "Not done" for both, and their receipt says "On its way".
const FOR_STAFF = { not_applied: "Not done: never reached the provider", pending: "Pending: on its way" };

export function filtersIn(text = "") {
  const given = new URLSearchParams(text);
  return Object.fromEntries(NAMES.map((name) => [name, given.get(name) ?? ""]));
}

export const textOf = (filters) =>
  String(new URLSearchParams(Object.entries(filters).filter(([, it]) => it)));

/** Days are the reader's own, and both ends count. */
export function queryOf({ state, tool, from, to }) {
  const chosen = state === INCIDENT ? { incidents: true } : { state };
  return { ...chosen, tool, since: midnight(from, 0), until: midnight(to, 1) };
}

export const isBackwards = ({ from, to }) => isDay(from) && isDay(to) && from > to;

/** A year that is being typed passes through 0002 and 0020. */
const isDay = (day) => /^\d{4}-\d\d-\d\d$/.test(day) && FIRST_DAY <= day && day <= LAST_DAY;

function midnight(day, daysLater) {
  if (!isDay(day)) return null;
  const [year, month, date] = day.split("-").map(Number);
  return new Date(year, month - 1, date + daysLater).toISOString();
}

export function filtersView(filters, tools, change) {
  const changing = (name) => ({
    name,
    value: filters[name],
    onchange: ({ target }) => change({ ...filters, [name]: target.value }),
  });
  const choice = (label, name, options) =>
    h(
      "label",
      null,
      label,
      h(
        "select",
        changing(name),
        options.map(([value, title]) => h("option", { key: value, value }, title)),
      ),
    );
  const day = (label, name) =>
    h("label", null, label, h("input", { type: "date", min: FIRST_DAY, max: LAST_DAY, ...changing(name) }));
  const names = [...new Set([...tools, filters.tool])].filter(Boolean);
  return h(
    "form.filters",
    { "aria-label": "Filters", onsubmit: submitting(() => null) },
    choice(
      "State",
      "state",
      STATES.map(([state, title]) => [state, FOR_STAFF[state] ?? title]),
    ),
    choice("Tool", "tool", [["", "Any tool"], ...names.map((it) => [it, it])]),
    day("From", "from"),
    day("To", "to"),
  );
}
