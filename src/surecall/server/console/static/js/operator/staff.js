// Somebody's conversation as an operator has it: take it over, reply, hand it back.

import { composerView, focusComposer } from "../chat/composer.js";
import { threadView, troubleView } from "../chat/thread.js";
import { Session } from "../conversation/session.js";
import { icon } from "../lib/icons.js";
import { badge, button } from "../lib/widgets.js";
import { mainHeader } from "../panes.js";
import { callsButton } from "./calls.js";

export class StaffConversation {
  constructor(shell, [agent, id], back, signal) {
    const onRead = (record) => shell.noticeChange(shell.everybodys, record);
    this.back = back;
    this.session = new Session({ me: shell.me, agent, id, asStaff: true, signal, onRead });
  }

  view() {
    const { session } = this;
    const { record } = session.timeline;
    return [
      mainHeader(
        this.back,
        record?.user ?? "Conversation",
        `${session.agent} · ${session.id}`,
        record?.handed_off && badge("warn", icon("person"), "With staff"),
        callsButton(),
      ),
      threadView(session),
      record && (record.handed_off ? this.#replying() : this.#takingOver()),
    ];
  }

  #takingOver() {
    const { session } = this;
    const canSend = () => !session.unsent.length;
    return composerView(session.draft, {
      label: "Why you are taking over",
      canSend: () => canSend() && Boolean(session.draft.text.trim()),
      onSend: () => session.send("handoff"),
      trouble: troubleView(session),
      hint: "This withdraws open confirmations. The model may repeat your reason to the user.",
      buttons: this.#action("primary", "Take over", "handoff", "A member of staff is looking at this."),
    });
  }

  #replying() {
    const { session } = this;
    const canSend = () => !session.unsent.length && Boolean(session.draft.text.trim());
    return composerView(session.draft, {
      label: "Reply to the user",
      canSend,
      onSend: () => session.send("replies"),
      trouble: troubleView(session),
      hint: "When you hand back, any text here goes to the model as a note instead.",
      buttons: [
        this.#action("", "Hand back", "handback"),
        button("primary", { key: "reply", type: "submit", off: !canSend() }, "Reply"),
      ],
    });
  }

  #action(classes, label, action, fallback) {
    const onclick = (click) => {
      if (click.detail > 1 || this.session.unsent.length) return;
      this.session.send(action, fallback);
      focusComposer();
    };
    return button(classes, { key: action, off: this.session.unsent.length > 0, onclick }, label);
  }
}
