// The ledger: all of the tenant's writes, or one of them.

import { h } from "../lib/dom.js";
import { exactly } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { link } from "../lib/route.js";
import { announce, redraw } from "../lib/screen.js";
import { button, download, problemNote } from "../lib/widgets.js";
import { get, orOffline, request } from "../net/api.js";
import { Listing } from "../net/listing.js";
import { Resource } from "../net/resource.js";
import { ledgerLink } from "../operator/links.js";
import { WriteReview } from "../operator/write.js";
import { backLink, listView, mainHeader } from "../panes.js";
import { searchBox } from "../search/box.js";
import { filtersIn, filtersView, isBackwards, queryOf, textOf } from "./filters.js";
import { marksOf, titleOf } from "./rows.js";

const COLUMNS = ["Started", "Write", "Tool", "User", "State"];
const BACKWARDS = { message: "The first day is after the last one." };
// For each shell, so that the list is as it was on the way back from a write.
const lists = new WeakMap();

export class LedgerPage {
  constructor(shell, [first, key], signal) {
    if (!lists.has(shell)) lists.set(shell, new WriteList(shell));
    this.list = lists.get(shell);
    if (first === "write" && key) {
      this.write = new WriteReview(shell, [key], backLink(this.list.place, "Back to the ledger"), signal);
    } else {
      this.list.open(filtersIn(first));
    }
  }

  refresh() {
    return this.write ? null : this.list.refresh();
  }

  view() {
    return h("main.pane.main.ledger", { tabindex: -1 }, (this.write ?? this.list).view());
  }
}

class WriteList {
  filters = filtersIn();
  #isExporting = false;
  #problem = null;

  constructor(shell) {
    this.shell = shell;
    this.writes = new Listing(shell.signal, "operator/ledger");
    this.tools = new Resource(shell.signal, () => get("operator/ledger/tools"));
  }

  get place() {
    return placeOf(this.filters);
  }

  open(filters) {
    const isSame = textOf(filters) === textOf(this.filters);
    [this.filters, this.#problem] = [filters, null];
    if (isSame || !this.tools.value) this.tools.refresh();
    if (isBackwards(filters)) return;
    if (isSame) this.writes.refresh();
    else this.writes.filter(queryOf(filters));
  }

  refresh() {
    return isBackwards(this.filters) ? null : this.writes.refresh();
  }

  async #export() {
    [this.#isExporting, this.#problem] = [true, null];
    redraw();
    try {
      const options = { query: queryOf(this.filters), signal: this.shell.signal };
      download(await orOffline((await request("operator/ledger.csv", options)).blob()), "ledger.csv");
      announce("The export is saved.");
    } catch (problem) {
      this.#problem = problem;
    }
    this.#isExporting = false;
    redraw();
  }

  view() {
    const { filters, writes } = this;
    const exporting = button(
      "small",
      { off: this.#isExporting || isBackwards(filters), onclick: () => this.#export() },
      icon(this.#isExporting ? "spinner" : "down"),
      "Export CSV",
    );
    return [
      mainHeader(null, "Ledger", "Every write, newest first", exporting),
      h(
        "div.scrolls.writes",
        { key: "writes" },
        searchBox("in-page"),
        filtersView(filters, this.tools.value ?? [], (changed) => this.shell.replace(placeOf(changed))),
        problemNote(isBackwards(filters) ? BACKWARDS : this.#problem),
        !isBackwards(filters) && [
          writes.items?.length > 0 &&
            h(
              "p.columns",
              { "aria-hidden": true },
              COLUMNS.map((it) => h("span", null, it)),
            ),
          listView(writes, writeRow, textOf(filters) ? "No write matches these filters." : "No writes yet."),
        ],
      ),
    ];
  }
}

const placeOf = (filters) => link("ledger", ...[textOf(filters)].filter(Boolean));

function writeRow(write) {
  return h(
    "li",
    { key: write.key },
    h(
      "a.row",
      { href: ledgerLink(write.key) },
      h("time", { datetime: write.claimed_at }, exactly(write.claimed_at)),
      h("b", null, titleOf(write), write.resource && h("small", null, " ", h("bdi", null, write.resource))),
      h("code", null, write.tool),
      h("bdi.user", null, write.user ?? "erased"),
      h("span.marks", null, marksOf(write)),
    ),
  );
}
