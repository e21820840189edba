// Messages and decisions on their way. Each keeps one Idempotency-Key through every retry and reload, so the
// server acts on it once.

import { redraw } from "../lib/screen.js";
import { keep, recall } from "../lib/storage.js";
import { backOff } from "../lib/waiting.js";
import { request } from "../net/api.js";
import { events } from "../net/events.js";
import { Problem } from "../net/problem.js";
import { withSlot } from "../net/slots.js";

const FILES_LOST = {
  status: 400,
  code: "lost",
  detail:
    "The page was reloaded while the files were on their way. Unless the message appears, attach them again.",
};

/**
 * An item has `key`, `action` (the route's end) and `body`; `streams` if it is answered with events, and `card` if it
 * is a decision. `after` is the last event that it got, and `problem` is why it is not through.
 */
export class Outbox {
  #hangUps = new WeakMap();

  /** `onRefused` gets an item that had no effect, and why. */
  constructor(route, feed, signal, onRefused) {
    Object.assign(this, { route, feed, signal, onRefused });
    this.items = recall(`outbox ${route}`) ?? [];
    signal.addEventListener("abort", () => this.#leave());
  }

  /** Sends again what an earlier page left unanswered. */
  resume() {
    for (const item of this.items) this.deliver(item);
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
  dropOvertaken() {
    const isOver = (turn, item) =>
      turn.status !== "unfinished" &&
      (turn.message_id === item.key ||
        turn.entries.some((it) => it.kind === "card" && it.id === item.card && it.state !== "pending"));
    for (const item of this.items.filter((it) => it.isStuck)) {
      if (this.feed.timeline.turns().some((turn) => isOver(turn, item))) this.remove(item);
    }
  }

  async deliver(item) {
    Object.assign(item, { problem: null, isStuck: false });
    redraw();
    for (let failures = 0; !this.signal.aborted; failures++) {
      const problem = await this.#attempt(item).then(
        () => null,
        (thrown) => thrown,
      );
      if (this.signal.aborted) return;
      if (!problem?.isOutage) return this.#settle(item, problem);
      item.problem = failures ? problem : null;
      redraw();
      await backOff(failures, problem, this.signal);
    }
  }

  async #attempt(item) {
    if (item.lacksFiles) return this.#findOut(item);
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
        this.feed.hear(event);
        // The turn goes on without its stream, and the feed reports the rest.
        if (event.type === "turn" || !hasSlot || this.signal.aborted) return;
      }
      throw new Problem({});
    });
  }

  /** Going to another page must not stop a request that the server has yet to take up. */
  #leave() {
    for (const item of this.items.filter((it) => it.after && !it.isStuck)) {
      this.#hangUps.get(item).abort();
      this.remove(item);
    }
  }

  /** A message whose files did not fit in storage cannot be repeated, but it may have arrived. */
  async #findOut(item) {
    await this.feed.refresh();
    this.feed.follow();
    await backOff(3, null, this.signal);
    if (!this.feed.timeline.has(item.key)) throw new Problem(FILES_LOST);
  }

  async #settle(item, problem) {
    if (problem && !problem.isRefusal) {
      Object.assign(item, { problem, isStuck: true });
      return redraw();
    }
    if (!problem || this.feed.timeline.record) await this.feed.refresh();
    if (this.signal.aborted) return;
    this.remove(item);
    if (problem) this.onRefused(item, problem);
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
