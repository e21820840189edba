// The scrolling column of turns, with the messages that are still on their way.

import { hasEnded } from "../conversation/timeline.js";
import { waitsForUser } from "../conversation/wording.js";
import { cached, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { focusOn, redraw } from "../lib/screen.js";
import { button, emptyState, loading, problemNote } from "../lib/widgets.js";
import { requestCardView } from "./card.js";
import { isScrolledUp, scrollToEnd } from "./scrolling.js";
import { saidView, turnView } from "./turn.js";

const UNSENT = {
  messages: ["user", "Sending…"],
  replies: ["reply", "Sending…"],
  handoff: [null, "Taking over, once any running turn has ended…"],
  handback: [null, "Handing back…"],
};

export function threadView(session) {
  const { timeline, feed, unsent } = session;
  const isUnstarted =
    session.mayBeUnstarted && feed.problem?.code === "unknown_conversation" && !timeline.record;
  if (feed.problem?.isRefusal && !unsent.length && !isUnstarted)
    return emptyState("alert", "This conversation cannot be opened", feed.problem.message);
  const turns = timeline.turns();
  const isWaiting = feed.isFollowing && !timeline.record && !turns.length && !unsent.length;
  const shared = [session.labels.value, session.files.pictures, [...timeline.settledLate].join()];
  const isSettled = (turn) => hasEnded(turn) && !turn.entries.some((it) => timeline.requestFor(it.write));
  return h(
    "div.thread-frame",
    { key: `thread ${session.route}` },
    h(
      "section.thread",
      { "aria-label": "Messages", tabindex: 0, "data-follows": "", onscroll: redraw },
      h(
        "div.column",
        null,
        timeline.earlier && earlierButton(session),
        isWaiting && loading(),
        turns.map((turn) =>
          isSettled(turn)
            ? cached(turn.message_id, [turn, ...shared], () => turnView(session, turn))
            : turnView(session, turn),
        ),
        unsent.map((item) => unsentView(session, item)),
        timeline.requests.filter(waitsForUser).map((request) => requestCardView(session, request)),
      ),
    ),
    isScrolledUp() && button("small to-end", { onclick: toEnd }, icon("down"), "Latest"),
  );
}

function toEnd() {
  scrollToEnd();
  focusOn(".thread");
}

function earlierButton(session) {
  const onclick = async () => {
    await session.readEarlier();
    if (!session.timeline.earlier && document.activeElement.matches(".earlier")) focusOn(".thread");
  };
  return button("small earlier", { off: session.isReadingEarlier, onclick }, "Show earlier messages");
}

function unsentView(session, { key, action, body }) {
  const [kind, underWay] = UNSENT[action];
  return h(
    "article.turn.unsent",
    { key: `unsent ${key}` },
    kind && saidView(session, { kind, ...body }),
    h("p.delivery", null, session.outbox.heldUp.length ? "Not delivered yet" : underWay),
  );
}

/** What is wrong now, with what the person can do about it. It stands above the composer. */
export function troubleView(session) {
  const stuck = session.outbox.items.find((item) => item.isStuck);
  const cutOff = [...session.outbox.items, session.feed].find(({ problem }) => problem && !problem.isRefusal);
  if (!stuck && cutOff) {
    return h(
      "div.note.warn",
      { key: "cut off", role: "status" },
      icon("spinner"),
      h("p", null, cutOff.problem.message, " Reconnecting…"),
    );
  }
  if (!stuck) return problemNote(session.problem ?? session.deciding.problem);
  const act = (action) => () => {
    action();
    focusOn(".composer textarea");
  };
  return problemNote(
    stuck.problem,
    session.unsent.includes(stuck) && button("small", { onclick: act(() => session.edit(stuck)) }, "Edit"),
    button("small", { onclick: act(() => session.outbox.deliver(stuck)) }, "Try again"),
  );
}
