// The inbox: what waits for an operator, and every other conversation of the tenant.

import { INCIDENTS, statement } from "../conversation/wording.js";
import { h } from "../lib/dom.js";
import { when } from "../lib/format.js";
import { link } from "../lib/route.js";
import { badge, emptyState, submitting } from "../lib/widgets.js";
import { icon } from "../lib/icons.js";
import { Listing } from "../net/listing.js";
import { listView, paneHeader, panesView, resetPanes, row } from "../panes.js";
import { callsView } from "./calls.js";
import { staffLink, writeLink } from "./links.js";
import { StaffConversation } from "./staff.js";
import { WriteReview } from "./write.js";

export const everybodys = (user) => new Listing("operator/conversations", { user });

export class InboxPage {
  detail = null;

  constructor(shell, [kind, ...address], signal) {
    this.shell = shell;
    const back = h(
      "a.button.quiet.square.on-phone",
      { href: link("inbox"), "aria-label": "Back to the inbox" },
      icon("back"),
    );
    if (kind === "conversation" && address.length === 2)
      this.detail = new StaffConversation(shell, address, back, signal);
    else if (kind === "write" && address.length === 1)
      this.detail = new WriteReview(shell, address[0], back, signal);
    else resetPanes("list");
    this.refresh();
    shell.refreshInbox();
  }

  refresh() {
    return this.shell.everybodys.refresh();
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
      this.shell.waiting === "0"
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
    const { shell } = this;
    const filter = ({ target }) => {
      shell.everybodys = everybodys(target.closest("form").user.value.trim());
      this.refresh();
    };
    const { user } = shell.everybodys.query;
    const search = h(
      "form.filter",
      { role: "search", onsubmit: submitting(filter) },
      h("input", {
        name: "user",
        type: "search",
        placeholder: "Find by user ID",
        "aria-label": "Find by user ID",
        defaultValue: user ?? "",
        oninput: (event) => event.target.value || filter(event),
      }),
    );
    const group = (title, ...content) =>
      h("section.group", { "aria-label": title }, h("h3", null, title), content);
    return [
      paneHeader("Inbox"),
      h(
        "div.scrolls",
        null,
        group("Unknown writes and incidents", listView(shell.unknownWrites, writeRow, "None.")),
        group("Handoffs", listView(shell.handoffs, conversationRow, "None.")),
        group(
          "All conversations",
          search,
          listView(shell.everybodys, conversationRow, user ? `None of ${user}.` : "None yet."),
        ),
      ),
    ];
  }
}

function writeRow(write) {
  const title = h("bdi", null, write.summary ? statement(write.summary) : write.tool);
  const about = [
    ...write.incidents.map((it) => INCIDENTS[it][0]),
    write.user ?? "erased",
    when(write.claimed_at),
  ];
  return row(writeLink(write.key), title, about.join(" · "));
}

function conversationRow(record) {
  const title = [h("bdi", null, record.user), record.handed_off && badge("warn", "With staff")];
  return row(
    staffLink(record),
    title,
    `${when(record.active_at)} · ${record.agent} · ${record.conversation_id}`,
  );
}
