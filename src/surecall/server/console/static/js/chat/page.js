// The chat: the user's own conversations, one of them open.

import { Draft } from "../conversation/draft.js";
import { Session } from "../conversation/session.js";
import { waitsForUser } from "../conversation/wording.js";
import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { link } from "../lib/route.js";
import { redraw } from "../lib/screen.js";
import { keep, newId, recall } from "../lib/storage.js";
import { badge, button, emptyState, iconButton } from "../lib/widgets.js";
import { callsButton, callsView } from "../operator/calls.js";
import { mainHeader, paneHeader, panesView, showPane } from "../panes.js";
import { composerView, focusComposer } from "./composer.js";
import { draftMark } from "./list.js";
import { threadView, troubleView } from "./thread.js";

export class ChatPage {
  session = null;

  constructor(shell, [agent, id], signal) {
    Object.assign(this, { shell, signal, me: shell.me });
    this.agent = [recall("agent"), ...this.me.agents].find((name) => this.me.agents.includes(name));
    if (id) this.#open(agent, id);
    shell.conversations.refresh();
  }

  refresh() {
    return Promise.all([this.shell.conversations.refresh(), this.session?.refresh()]);
  }

  #open(agent, id, isNew = false) {
    const { shell } = this;
    this.session = new Session({
      shell,
      agent,
      id,
      asStaff: false,
      isNew,
      signal: this.signal,
      onRead: ({ timeline }) => {
        shell.noticeChange(shell.conversations, timeline);
        // The banner and the list's mark must not lag behind what this page shows.
        const asked = (requests = []) =>
          requests
            .filter((it) => waitsForUser(it) && it.agent === agent && it.conversation_id === id)
            .map((it) => it.id)
            .join();
        if (asked(shell.approvals.items) !== asked(timeline.requests)) shell.approvals.refresh();
      },
      onVoid: () => shell.replace(link("chat")),
    });
  }

  #send() {
    if (!this.session) {
      const id = `web-${newId()}`;
      history.replaceState(null, "", link("chat", this.agent, id));
      this.#open(this.agent, id, true);
      Draft.of("new").moveTo(this.session.draft);
    }
    this.session.send("messages");
  }

  view() {
    const { session } = this;
    return panesView(
      this.#list(),
      [this.#header(), session ? threadView(session) : this.#welcome(), this.#composer()],
      this.me.operator && callsView(session),
    );
  }

  #list() {
    const start = () => {
      showPane("main");
      requestAnimationFrame(focusComposer);
    };
    return [
      paneHeader(
        "Conversations",
        iconButton("cross", "Close the list", { class: "on-phone", onclick: () => showPane("main") }),
      ),
      h(
        "a.button.new",
        { href: link("chat"), onclick: start },
        icon("plus"),
        "New conversation",
        this.session && draftMark(Draft.of("new")),
      ),
      h("div.scrolls", null, this.shell.conversationList.view()),
    ];
  }

  #header() {
    const { session } = this;
    const isOpen = (it) => it.agent === session?.agent && it.conversation_id === session.id;
    const listed = this.shell.conversations.items?.find(isOpen);
    return mainHeader(
      iconButton("list", "Conversations", { class: "on-phone", onclick: () => showPane("list") }),
      session ? (listed?.title ?? "Conversation") : "New conversation",
      session && `${session.agent} · ${session.id}`,
      session?.timeline.record?.handed_off && badge("warn", icon("person"), "With staff"),
      this.me.operator && session && callsButton(),
    );
  }

  #welcome() {
    const onchange = ({ target }) => {
      keep("agent", (this.agent = target.value));
      redraw();
    };
    const options = this.me.agents.map((name) => h("option", { value: name }, name));
    return h(
      "div.welcome",
      null,
      emptyState(
        "chat",
        "What do you need?",
        "Some changes are made at once. Where your approval is needed, you see the plan first.",
      ),
      options.length > 1 &&
        h("label.inline", null, "Agent", h("select", { value: this.agent, onchange }, options)),
    );
  }

  #composer() {
    const { session } = this;
    const draft = session?.draft ?? Draft.of("new");
    const latest = session?.timeline.turns().at(-1);
    const status = latest?.status;
    // One at a time, since two requests could overtake each other.
    const canSend = () => !draft.isEmpty && !draft.excess && !draft.reading && !session?.unsent.length;
    const stop = () => {
      session.stop(latest);
      focusComposer();
    };
    return composerView(draft, {
      label: "Message",
      canSend,
      onSend: () => this.#send(),
      takesFiles: true,
      trouble: session && troubleView(session),
      hint: hintFor(session, status),
      buttons: [
        status === "unfinished" &&
          button("", { off: session.isStopping, onclick: stop }, icon("stop"), "Stop"),
        iconButton("send", "Send", { class: "primary", type: "submit", off: !canSend() }),
      ],
    });
  }
}

function hintFor(session, status) {
  const isApproving =
    status === "awaiting_confirmation" && session.outbox.items.some((item) => item.body.approve);
  if (isApproving) return "Your approval is sent first. A message will not take it back.";
  if (status === "awaiting_confirmation") return "Sending a message withdraws the open confirmation.";
  if (session?.timeline.record?.handed_off) return "A person has this conversation, and will reply here.";
  return h("span.on-desktop", null, "Enter sends. Shift+Enter starts a new line.");
}
