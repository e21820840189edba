// Messages and decisions on their way. Each keeps one Idempotency-Key through every retry and reload, so the
// server acts on it once. They are sent in order, whichever page is open.

import { redraw } from "../lib/screen.js";
import { keep, kept, recall } from "../lib/storage.js";
import { backOff, pause } from "../lib/waiting.js";
import { request } from "../net/api.js";
import { events } from "../net/events.js";
import { Problem } from "../net/problem.js";
import { withSlot } from "../net/slots.js";
import { Draft } from "./draft.js";

const TURN_POLL_MS = 100;

/** One outbox for each conversation. It sends again what an earlier visit left unanswered. */
export class Outboxes {
  all = [];

  /** `onUnseen` is called when something has been delivered to a conversation that is not open. */
  constructor(signal, onUnseen) {
    Object.assign(this, { signal, onUnseen });
    for (const route of kept("outbox ")) this.of(route);
  }

  of(route) {
    const known = this.all.find((outbox) => outbox.route === route);
    if (!known) this.all.push(new Outbox(route, this.signal, this.onUnseen));
    return known ?? this.all.at(-1);
  }
}

/**
 * An item has `key`, `action` (the route's end) and `body`; `streams` if it is answered with events, `opens` if it
 * starts the conversation, and `card` if it is a decision. `after` is the last event that it got, and `problem` is
 * why it is not through.
 */
export class Outbox {
  /** Null unless the conversation is open. */
  session = null;
  /** The draft that took the last refused item back. */
  refusedTo = null;
  #hangUps = new WeakMap();

  constructor(route, signal, onUnseen) {
    Object.assign(this, { route, signal, onUnseen });
    this.items = recall(`outbox ${route}`) ?? [];
    for (const item of this.items) this.deliver(item);
  }

  /** The items that have met a problem before the server took them up. */
  get heldUp() {
    return this.items.filter((item) => (item.problem && !item.after) || item.isStuck || item.lacksFiles);
  }

  /** `session` gets the events, until `signal` is aborted. */
  attach(session, signal) {
    this.session = session;
    signal.addEventListener("abort", () => {
      this.session = null;
      // A turn that the server has taken up goes on without its stream.
      for (const item of this.items.filter((it) => it.after && !it.isStuck)) {
        this.#hangUps.get(item).abort();
        this.remove(item);
      }
    });
  }

  add(item) {
    this.items = [...this.items, item];
    this.#save();
    this.deliver(item);
  }

  remove(item) {
    this.items = this.items.filter((other) => other !== item);
    this.#save();
    redraw();
  }

  /** A request that was given up on may have been carried out since. */
  dropOvertaken(turns) {
    const isOver = (turn, item) =>
      turn.status !== "unfinished" &&
      (turn.message_id === item.key ||
        turn.entries.some((it) => it.kind === "card" && it.id === item.card && it.state !== "pending"));
    for (const item of this.items.filter((it) => it.isStuck)) {
      if (turns.some((turn) => isOver(turn, item))) this.remove(item);
    }
  }

  async deliver(item) {
    Object.assign(item, { problem: null, isStuck: false });
    redraw();
    const isWanted = () => !this.signal.aborted && this.items.includes(item);
    while (isWanted() && this.#mustWait(item)) await pause(TURN_POLL_MS, this.signal);
    for (let failures = 0; isWanted(); failures++) {
      const problem = await this.#attempt(item).then(
        () => null,
        (thrown) => thrown,
      );
      if (!isWanted()) return;
      if (!problem?.isOutage) return this.#settle(item, problem);
      item.problem = failures ? problem : null;
      redraw();
      await backOff(failures, problem, this.signal);
    }
  }

  /** A message that overtook an approval would withdraw its card. */
  #mustWait(item) {
    const earlier = this.items.slice(0, this.items.indexOf(item));
    return earlier.some((it) => !it.after) || (item.lacksFiles && !this.session);
  }

  async #attempt(item) {
    if (item.lacksFiles) return this.#findOut(item, this.session.feed);
    const route = `${this.route}/${item.action}`;
    const options = { body: item.body, headers: { "Idempotency-Key": item.key } };
    if (!item.streams) {
      // 202 means that the server is still at it.
      while ((await request(route, options)).status === 202 && !this.signal.aborted)
        await backOff(2, null, this.signal);
      return;
    }
    const hangUp = new AbortController();
    this.#hangUps.set(item, hangUp);
    return withSlot("request", async (hasSlot) => {
      for await (const event of events(route, { ...options, after: item.after, signal: hangUp.signal })) {
        Object.assign(item, { after: event.id ?? item.after, problem: null });
        this.session?.feed.hear(event);
        // The turn goes on without its stream, and the feed reports the rest.
        if (event.type === "turn" || !hasSlot || !this.session) return;
      }
      throw new Problem({});
    });
  }

  /** A message whose files did not fit in storage cannot be repeated, but it may have arrived. */
  async #findOut(item, feed) {
    await feed.refresh();
    feed.follow();
    await backOff(3, null, this.signal);
    if (!feed.timeline.has(item.key)) throw new Problem({ status: 400, code: "files_lost" });
  }

  async #settle(item, problem) {
    if (problem && !problem.isRefusal) {
      Object.assign(item, { problem, isStuck: true });
      return redraw();
    }
    if (!this.session) await this.onUnseen();
    else if (!problem || this.session.timeline.record) await this.session.feed.refresh();
    if (this.signal.aborted) return;
    this.remove(item);
    if (problem) this.#giveBack(item, problem);
  }

  #giveBack(item, problem) {
    // A refused first message has started no conversation to come back to.
    const isVoid = item.opens && !item.lacksFiles;
    this.refusedTo = isVoid ? Draft.of("new") : Draft.of(this.route, item.action);
    this.refusedTo.restore(item, { mayHaveArrived: item.lacksFiles, problem });
    if (isVoid) this.session?.onVoid();
  }

  #save() {
    const name = `outbox ${this.route}`;
    // Without `after`: a new page needs the events from the start.
    const items = this.items.map(({ after, problem, isStuck, ...lasting }) => lasting);
    const lighten = (item) =>
      item.body.files ? { ...item, body: { text: item.body.text }, lacksFiles: true } : item;
    if (!keep(name, items.length && items)) keep(name, items.map(lighten));
  }
}
