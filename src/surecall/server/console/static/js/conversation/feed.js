// Keeps a timeline up to date: by a stream of events where a connection can be spared, or else by polling.

import { redraw } from "../lib/screen.js";
import { backOff, pause, untilVisible } from "../lib/waiting.js";
import { get } from "../net/api.js";
import { events } from "../net/events.js";
import { withSlot } from "../net/slots.js";
import { Markdown } from "./markdown.js";
import { Timeline } from "./timeline.js";

const PAGE_TURNS = 20;
const RECENT_TURNS = 2;
const MAX_TURNS = 500;
const POLL_MS = 2_000;

export class Feed {
  timeline = new Timeline();
  /** Why the page may be out of date. */
  problem = null;
  #reading = null;
  #isStale = false;
  isFollowing = false;
  #lastFollowed = 0;
  #failures = 0;

  constructor(route, signal, onRead) {
    Object.assign(this, { route, signal, onRead, markdown: new Markdown(signal) });
  }

  hear(event) {
    if (this.timeline.hear(event)) this.refresh();
    this.follow();
    redraw();
  }

  /** Reads the latest turns, trying until it works or is refused. Calls made meanwhile share one more read. */
  refresh() {
    this.#isStale = true;
    return (this.#reading ??= this.#readWhileStale().finally(() => (this.#reading = null)));
  }

  async readEarlier() {
    const cursor = this.timeline.earlier;
    this.timeline.takeEarlier(cursor, await this.#get({ cursor, limit: PAGE_TURNS }));
  }

  async follow() {
    if (this.isFollowing) return;
    this.isFollowing = true;
    while (!this.signal.aborted) {
      await this.refresh();
      if (this.problem?.isRefusal) break;
      await withSlot("follow", (hasSlot) => (hasSlot ? this.#listen() : pause(POLL_MS, this.signal)));
      await untilVisible(this.signal);
    }
    this.isFollowing = false;
  }

  async #readWhileStale() {
    for (let failures = 0; this.#isStale && !this.signal.aborted;) {
      this.#isStale = false;
      this.problem = await this.#read().then(
        () => null,
        (problem) => problem,
      );
      redraw();
      if (this.problem && !this.problem.isRefusal) {
        this.#isStale = true;
        await backOff(failures++, this.problem, this.signal);
      }
    }
  }

  async #read() {
    let latest = this.timeline.record && (await this.#get({ limit: RECENT_TURNS }));
    if (!latest || !this.timeline.joins(latest)) latest = await this.#get({ limit: PAGE_TURNS });
    else if (this.timeline.lacksNewsIn(latest))
      latest = await this.#get({ limit: Math.min(this.timeline.turns().length + RECENT_TURNS, MAX_TURNS) });
    this.timeline.takeLatest(latest);
    if (!this.signal.aborted) this.onRead();
  }

  async #get(query) {
    const transcript = await get(this.route, query);
    await this.markdown.prepare(transcript.turns);
    return transcript;
  }

  /** Until the stream ends or breaks, or the tab is hidden. */
  async #listen() {
    if (document.hidden) return;
    const hidden = new AbortController();
    const signal = AbortSignal.any([this.signal, hidden.signal]);
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal });
    const after = Math.max(this.#lastFollowed, this.timeline.storedThrough);
    let problem = null;
    try {
      for await (const event of events(`${this.route}/events`, { after, signal })) {
        [this.#lastFollowed, this.#failures] = [event.id, 0];
        this.hear(event);
      }
    } catch (broken) {
      problem = broken;
    }
    await backOff(this.#failures++, problem, signal);
    hidden.abort();
  }
}
