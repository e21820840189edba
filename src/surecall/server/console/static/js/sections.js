// The console's sections, in the order of their tabs. Without `isFor`, a section is for operators.
//
// A `Page` is made with the shell, the route's parts after the section's name, and a signal that is aborted when
// the page is left. It has `view()`, and may have `refresh()`, which the shell calls every few seconds.
// `count` gives the number on the tab. A section without a `symbol` has no tab.

import { ApprovalsPage, countToDecide } from "./approvals/page.js";
import { ChatPage } from "./chat/page.js";
import { LedgerPage } from "./ledger/page.js";
import { ControlsPage } from "./operator/controls.js";
import { InboxPage } from "./operator/inbox.js";
import { MeasuresPage } from "./operator/measures.js";
import { SearchPage } from "./search/page.js";

export const SECTIONS = {
  chat: { Page: ChatPage, label: "Chat", symbol: "chat", isFor: () => true },
  // A policy is a function, so nobody can tell beforehand which roles it will ask.
  approvals: {
    Page: ApprovalsPage,
    label: "Approvals",
    symbol: "shield",
    count: (shell) => countToDecide(shell.approvals),
    isFor: (me) => me.roles.length > 0,
  },
  inbox: { Page: InboxPage, label: "Inbox", symbol: "inbox", count: (shell) => shell.queues.waiting },
  ledger: { Page: LedgerPage, label: "Ledger", symbol: "ledger" },
  search: { Page: SearchPage, label: "Search" },
  controls: { Page: ControlsPage, label: "Controls", symbol: "sliders" },
  measures: { Page: MeasuresPage, label: "Measures", symbol: "chart" },
};
