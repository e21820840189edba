// Somebody's conversation as an operator has it: take it over, reply, hand it back.
//
// A reply and a reason for taking over are two drafts. So a colleague's action can never turn one into the other.

import { composerView, focusComposer } from "../chat/composer.js";
import { threadView, troubleView } from "../chat/thread.js";
import { Session } from "../conversation/session.js";
import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { badge, button } from "../lib/widgets.js";
import { mainHeader } from "../panes.js";
import { callsButton } from "./calls.js";

const USUAL_REASON = "A member of staff is looking at this.";

export class StaffConversation {
  #wasReplying = false;

  constructor(shell, [agent, id], back, signal) {
    const onRead = (session) => shell.noticeChange(shell.everybodys, session.timeline);
    this.back = back;
    this.session = new Session({ shell, agent, id, asStaff: true, signal, onRead });
    this.reply = this.session.draftFor("replies");
    this.reason = this.session.draftFor("handoff");
  }

  view() {
    const { session } = this;
    const { record } = session.timeline;
    const latest = session.timeline
      .turns()
      .flatMap((turn) => turn.entries)
      .findLast((entry) => ["hand_off", "reply", "hand_back"].includes(entry.kind));
    const holder = latest?.kind !== "hand_back" && latest?.author;
    const isMine = holder === session.me.user;
    return [
      mainHeader(
        this.back,
        record?.user ?? "Conversation",
        `${session.agent} · ${session.id}`,
        record?.handed_off &&
          badge("warn", icon("person"), holder ? `With ${isMine ? "you" : holder}` : "Unassigned"),
        callsButton(),
      ),
      threadView(session),
      record && this.#composer(record.handed_off, isMine, latest?.author),
    ];
  }

  #composer(isHandedOff, isMine, lastActor) {
    const isOvertaken = this.#wasReplying && lastActor !== this.session.me.user;
    const isReplying = Boolean(this.reply.text) || (!this.reason.text && (isHandedOff || isOvertaken));
    this.#wasReplying = isReplying;
    if (!isReplying) return this.#takingOver();
    return isHandedOff ? this.#replying(isMine) : this.#tooLate(lastActor);
  }

  #takingOver() {
    const { session } = this;
    return composerView(this.reason, {
      label: "Why you are taking over",
      canSend: () => this.#canSend(this.reason),
      onSend: () => session.send("handoff"),
      trouble: troubleView(session),
      hint: "This withdraws open confirmations. The model may repeat your reason to the user.",
      buttons: this.#action("primary", "Take over", () => session.send("handoff", USUAL_REASON)),
    });
  }

  #replying(isMine) {
    const { session } = this;
    return composerView(this.reply, {
      label: "Reply to the user",
      canSend: () => this.#canSend(this.reply),
      onSend: () => session.send("replies"),
      trouble: troubleView(session),
      hint: "When you hand back, any text here goes to the model as a note instead.",
      buttons: [
        !isMine && this.#action("", "Assign to me", () => session.send("handoff", USUAL_REASON)),
        this.#action("", "Hand back", () => session.send("handback")),
        button("primary", { key: "reply", type: "submit", off: !this.#canSend(this.reply) }, "Reply"),
      ],
    });
  }

  #tooLate(lastActor) {
    const { session } = this;
    const discard = () => {
      this.#wasReplying = false;
      this.reply.type("");
    };
    const takeOver = () => {
      session.send("handoff", USUAL_REASON);
      if (this.reply.text.trim()) session.send("replies");
    };
    const why = `${lastActor ?? "Somebody"} has handed this conversation back, so a reply cannot be sent.`;
    return composerView(this.reply, {
      label: "Reply to the user",
      canSend: () => false,
      trouble:
        troubleView(session) ?? h("div.note.warn", { role: "alert" }, icon("alert"), h("p", null, why)),
      hint: "Taking over withdraws open confirmations.",
      buttons: [
        this.#action("", "Discard", discard),
        this.#action("primary", "Take over and reply", takeOver),
      ],
    });
  }

  #canSend(draft) {
    return !this.session.unsent.length && Boolean(draft.text.trim());
  }

  #action(classes, label, act) {
    const onclick = (click) => {
      if (click.detail > 1 || this.session.unsent.length) return;
      act();
      focusComposer();
    };
    return button(classes, { key: label, off: this.session.unsent.length > 0, onclick }, label);
  }
}
