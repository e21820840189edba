// The search box. It stands in the bar at the top or, on a narrow screen, above a page's list.

import { h } from "../lib/dom.js";
import { currentRoute, link } from "../lib/route.js";
import { submitting } from "../lib/widgets.js";

const MAX_CHARACTERS = 1_000;

/** `place` is "in-bar" or "in-page". */
export function searchBox(place) {
  const [section, text = ""] = currentRoute();
  const search = ({ target }) => {
    const typed = target.text.value.trim().toWellFormed();
    if (!typed) return;
    // A field that has been typed in would no longer follow Back and Forward.
    target.text.defaultValue = typed;
    target.reset();
    // The same search again reads anew.
    if (location.hash === link("search", typed)) dispatchEvent(new HashChangeEvent("hashchange"));
    else location.hash = link("search", typed);
  };
  return h(
    "form.search",
    { class: place, role: "search", onsubmit: submitting(search) },
    h("input", {
      name: "text",
      type: "search",
      placeholder: "Order, payment, user or any ID",
      "aria-label": "Search writes and turns",
      maxlength: MAX_CHARACTERS,
      autocapitalize: "off",
      autocomplete: "off",
      spellcheck: "false",
      defaultValue: section === "search" ? text : "",
    }),
  );
}
