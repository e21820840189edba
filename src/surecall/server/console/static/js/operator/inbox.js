// The inbox: what waits for an operator, and every other conversation of the tenant.

import { h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { link } from "../lib/route.js";
import { badge, emptyState } from "../lib/widgets.js";
import { backLink, listView, paneHeader, panesView, resetPanes, row } from "../panes.js";
import { searchBox } from "../search/box.js";
import { callsView } from "./calls.js";
import { staffLink } from "./links.js";
import { StaffConversation } from "./staff.js";
import { WriteReview } from "./write.js";

// What can be open beside the lists, and how many parts its address has.
const DETAILS = new Map([
  ["conversation", [StaffConversation, 2]],
  ["write", [WriteReview, 1]],
]);

export class InboxPage {
  detail = null;

  constructor(shell, [kind, ...address], signal) {
    this.shell = shell;
    const back = backLink(link("inbox"), "Back to the inbox", "on-phone");
    const [Detail, parts] = DETAILS.get(kind) ?? [];
    if (address.length === parts) this.detail = new Detail(shell, address, back, signal);
    else resetPanes("list");
    shell.everybodys.refresh();
    shell.queues.refresh();
  }

  refresh() {
    return Promise.all([this.shell.everybodys.refresh(), this.detail?.session?.refresh()]);
  }

  view() {
    const { detail } = this;
    return panesView(
      this.#list(),
      detail?.view() ?? this.#nothingOpen(),
      detail?.session && callsView(detail.session),
    );
  }

  #nothingOpen() {
    return [
      h("h1.unseen", null, "Inbox"),
      this.shell.queues.waiting === "0"
        ? emptyState(
            "done",
            "Nothing needs you",
            "Handoffs, incidents and writes with an unknown outcome appear here. You can also open any conversation and take it over.",
          )
        : emptyState(
            "inbox",
            "Choose something from the list",
            "An unknown write blocks its resource until it is settled, so take those first.",
          ),
    ];
  }

  #list() {
    const { everybodys, queues, me } = this.shell;
    const group = (title, ...content) =>
      h("section.group", { "aria-label": title }, h("h3", null, title), content);
    return [
      paneHeader("Inbox"),
      h(
        "div.scrolls",
        null,
        searchBox("in-page"),
        queues.all.map(({ title, listing, rowOf }) =>
          group(
            title,
            listView(listing, (it) => rowOf(it, me), "None."),
          ),
        ),
        group("All conversations", listView(everybodys, conversationRow, "None yet.")),
      ),
    ];
  }
}

function conversationRow(record) {
  const mark = record.handed_off
    ? badge("warn", "With staff")
    : record.has_open_card && badge("accent", "Open card");
  return row(
    staffLink(record),
    [h("bdi", null, record.title ?? record.conversation_id), mark],
    [h("bdi", null, record.user), ` · ${when(record.active_at)} · ${record.agent}`],
  );
}
