// One open conversation: what it shows, and what its user or an operator can do in it.

import { announce, redraw } from "../lib/screen.js";
import { keep, newId, recall } from "../lib/storage.js";
import { conversationPath, path, post } from "../net/api.js";
import { Draft } from "./draft.js";
import { Feed } from "./feed.js";
import { Files } from "./files.js";
import { Outbox } from "./outbox.js";
import { newsIn } from "./wording.js";

export class Session {
  /** Why the last thing that the person tried did not work. */
  problem = null;
  isStopping = false;
  isReadingEarlier = false;
  #announced = null;

  /** With `asStaff` an operator acts in anybody's conversation. An operator always reads the staff's view. */
  constructor({ me, agent, id, asStaff, isNew, signal, onRead }) {
    Object.assign(this, { me, agent, id, asStaff });
    this.route = conversationPath(agent, id, asStaff);
    this.feed = new Feed(conversationPath(agent, id, me.operator), signal, () => {
      this.#announceNews();
      this.outbox.dropOvertaken();
      onRead(this.timeline.record);
    });
    this.timeline = this.feed.timeline;
    this.files = new Files(this.feed.route, signal);
    this.draft = Draft.of(this.route);
    this.outbox = new Outbox(this.route, this.feed, signal, (item, problem) => {
      this.problem = problem;
      this.draft.restore(item, { mayHaveArrived: item.lacksFiles });
    });
    this.ratings = recall(`ratings ${this.route}`) ?? {};
    // A conversation exists only once its first message has been taken up.
    if (!isNew && !this.outbox.items.some((item) => item.opens)) this.feed.follow();
    this.outbox.resume();
  }

  /** The messages that the conversation has not taken up yet. */
  get unsent() {
    return this.outbox.items.filter((item) => !item.card && !this.timeline.has(item.key));
  }

  decisionOn(card) {
    return this.outbox.items.find((item) => item.card === card.id);
  }

  /** Sends the draft. `action` is `messages`, or for staff `handoff`, `replies` or `handback`. */
  send(action, fallback = "") {
    this.problem = null;
    const opens = !this.feed.isFollowing;
    this.outbox.add({ ...this.draft.take(action, fallback), opens, streams: !this.asStaff });
  }

  edit(item) {
    this.outbox.remove(item);
    this.draft.restore(item, { mayHaveArrived: true });
  }

  decide(card, approve) {
    if (this.decisionOn(card)) return;
    this.problem = null;
    const action = path("confirmations", card.id);
    this.outbox.add({ key: newId(), action, body: { approve }, card: card.id, streams: true });
  }

  async stop(turn) {
    this.isStopping = true;
    const route = `${this.route}/${path("messages", turn.message_id, "cancel")}`;
    await this.#try(() => post(route, {}).then(() => this.feed.refresh()));
    this.isStopping = false;
  }

  /** `labels` has `right`, `tools` or both. */
  label(turn, labels) {
    return this.#try(async () => {
      const saved = await post(`${this.feed.route}/${path("messages", turn.message_id, "feedback")}`, labels);
      // The user's view of a transcript has no labels, so the tab remembers them.
      this.ratings = { ...this.ratings, [turn.message_id]: saved };
      keep(`ratings ${this.route}`, this.ratings);
      announce("Feedback recorded.");
    });
  }

  labelsOf(turn) {
    return { ...turn.labels, ...this.ratings[turn.message_id] };
  }

  async readEarlier() {
    this.isReadingEarlier = true;
    await this.#try(() => this.feed.readEarlier());
    this.isReadingEarlier = false;
    this.#announceNews({ silently: true });
  }

  save(file) {
    return this.#try(() => this.files.save(file));
  }

  async #try(act) {
    this.problem = null;
    redraw();
    await act().catch((problem) => (this.problem = problem));
    redraw();
  }

  #announceNews({ silently = !this.#announced && !this.outbox.items.length } = {}) {
    const news = new Map(this.timeline.turns().flatMap((turn) => newsIn(turn, this.asStaff)));
    const fresh = [...news].filter(([key]) => !this.#announced?.has(key));
    if (!silently) for (const [, text] of fresh.slice(-5)) announce(text);
    this.#announced = news;
  }
}
