// One open conversation: what it shows, and what its user or an operator can do in it.

import { announce, redraw } from "../lib/screen.js";
import { keep, newId, recall } from "../lib/storage.js";
import { Action } from "../net/action.js";
import { conversationPath, get, path, post } from "../net/api.js";
import { Resource } from "../net/resource.js";
import { Draft } from "./draft.js";
import { Feed } from "./feed.js";
import { Files } from "./files.js";
import { newsIn, newsOfRequests } from "./wording.js";

export class Session {
  /** Why the last thing that the person tried did not work. */
  problem = null;
  isStopping = false;
  isReadingEarlier = false;
  #announced = null;

  /**
   * With `asStaff` an operator acts in anybody's conversation. An operator always reads the staff's view.
   * `onVoid` is called if the message that was to start the conversation is refused.
   */
  constructor({ shell: { me, outboxes }, agent, id, asStaff, isNew, signal, onRead, onVoid }) {
    Object.assign(this, { me, agent, id, asStaff, onVoid });
    this.route = conversationPath(agent, id, asStaff);
    this.feed = new Feed(conversationPath(agent, id, me.operator), signal, () => {
      this.#announceNews();
      this.outbox.dropOvertaken(this.timeline.turns());
      if (this.problem?.isRefusal === false) this.problem = null;
      if (this.deciding.problem?.isRefusal === false) this.deciding.problem = null;
      onRead(this);
    });
    this.timeline = this.feed.timeline;
    this.deciding = new Action(signal, () => this.feed.refresh());
    this.files = new Files(this.feed.route, signal);
    this.draft = this.draftFor("messages");
    /** A first message that was taken back for editing may never have arrived. */
    this.mayBeUnstarted = !asStaff && !this.draft.isEmpty;
    this.outbox = outboxes.of(this.route);
    this.outbox.attach(this, signal);
    this.labels = new Resource(signal, () => get(`${this.feed.route}/labels`));
    // The user's view of a transcript has no labels, so the tab remembers theirs.
    if (!me.operator) this.labels.value = recall(`ratings ${this.route}`);
    // A conversation exists only once its first message has been taken up.
    if (!isNew && !this.outbox.items.some((item) => item.opens)) this.feed.follow();
  }

  /** Whether the person at the screen is the one who may decide its cards. */
  get isOwn() {
    return !this.asStaff && this.timeline.record.user === this.me.user;
  }

  draftFor(action) {
    return Draft.of(this.route, action);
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
    this.problem = this.deciding.problem = null;
    const opens = !this.asStaff && !this.feed.isFollowing;
    this.outbox.add({ ...this.draftFor(action).take(action, fallback), opens, streams: !this.asStaff });
  }

  edit(item) {
    this.outbox.remove(item);
    this.draftFor(item.action).restore(item, { mayHaveArrived: true });
  }

  decide(card, approve) {
    if (this.decisionOn(card)) return;
    this.problem = this.draft.problem = null;
    const action = path("confirmations", card.id);
    this.outbox.add({ key: newId(), action, body: { approve }, card: card.id, streams: true });
  }

  /** The request's ID names its plan, so an approval cannot reach one that staff have changed since. */
  decideRequest({ id }, approve) {
    const [end, body] = approve ? ["decision", { approve }] : ["withdrawal", {}];
    return this.deciding.send(`${id} ${approve}`, path("approvals", id, end), body);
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
      this.labels.value = { ...this.labels.value, [turn.message_id]: saved };
      if (this.me.operator) this.labels.refresh();
      else keep(`ratings ${this.route}`, this.labels.value);
      announce("Feedback recorded.");
    });
  }

  labelsOf(turn) {
    return this.labels.value?.[turn.message_id] ?? turn.labels ?? {};
  }

  /** For what no event tells of: a colleague's label, and that a passing problem is over. */
  refresh() {
    const hasPassingProblem = [this, this.deciding].some((it) => it.problem?.isRefusal === false);
    // Nor does one tell of a request that was first made in another conversation.
    if (hasPassingProblem || this.timeline.requests.length) this.feed.refresh();
    return this.me.operator && this.timeline.record && this.labels.refresh();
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
    const news = new Map([
      ...this.timeline.turns().flatMap((turn) => newsIn(turn, this.asStaff, this.feed.markdown)),
      ...(this.isOwn ? newsOfRequests(this.timeline.requests) : []),
    ]);
    const fresh = [...news].filter(([key]) => !this.#announced?.has(key));
    if (!silently) for (const [, text] of fresh.slice(-5)) announce(text);
    this.#announced = news;
  }
}
