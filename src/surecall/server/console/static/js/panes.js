// The layout of a list, a main pane and the calls. A narrow screen shows one of them at a time.

import { h } from "./lib/dom.js";
import { icon } from "./lib/icons.js";
import { focusOn } from "./lib/screen.js";
import { button, loading, problemNote } from "./lib/widgets.js";

let front = "main";

export function resetPanes(pane) {
  front = pane;
}

export function showPane(pane) {
  front = pane;
  focusOn(`.pane.${pane}`);
}

export function panesView(list, main, calls) {
  return h(
    "div.panes",
    { "data-front": front, class: calls && "with-calls" },
    h("nav.pane.list", { "aria-label": "List", tabindex: -1 }, list),
    h("main.pane.main", { tabindex: -1 }, main),
    calls && h("aside.pane.calls", { "aria-label": "Calls", tabindex: -1 }, calls),
  );
}

export function paneHeader(title, ...controls) {
  return h("header.pane-header", null, h("div.titles", null, h("h2", null, title)), controls);
}

export function backLink(href, label, classes) {
  return h("a.button.quiet.square", { class: classes, href, "aria-label": label }, icon("back"));
}

/** The header of what is open, with the way `back` to the list. */
export function mainHeader(back, title, subtitle, ...controls) {
  const titles = h("div.titles", null, h("h1", { dir: "auto" }, title), subtitle && h("p", null, subtitle));
  return h("header.pane-header", null, back, titles, controls);
}

/** Why `resource` could not be read, or that it is being read. */
export function readingView(resource) {
  const { value, problem } = resource;
  if (problem)
    return problemNote(problem, button("small", { onclick: () => resource.refresh() }, "Try again"));
  return !value && loading();
}

/** `items` can stand in for the listing's own. */
export function listView(listing, rowOf, whenEmpty, { items = listing.items } = {}) {
  return [
    readingView(listing),
    items && (items.length ? h("ul.rows", null, items.map(rowOf)) : h("p.none", null, whenEmpty)),
    listing.hasMore && button("small more", { onclick: () => listing.more() }, "Show more"),
  ];
}

/** Each of `details` is a line under the title. */
export function row(href, title, ...details) {
  const isCurrent = href === location.hash;
  const props = {
    href,
    "aria-current": isCurrent ? "page" : null,
    onclick: () => isCurrent && showPane("main"),
  };
  return h(
    "li",
    { key: href },
    h(
      "a.row",
      props,
      h("span.row-title", null, title),
      details.map((line) => line && h("span.row-detail", null, line)),
    ),
  );
}
