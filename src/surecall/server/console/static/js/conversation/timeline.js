// A conversation as it is drawn: the stored transcript, plus what events have said that is not stored yet.
// Calls, cards and receipts come from the transcript alone, so a live page and a reloaded one cannot differ.

const PROVISIONAL = ["message", "text", "discard"];

export const hasEnded = (turn) => !["unfinished", "awaiting_confirmation"].includes(turn.status);

export class Timeline {
  /** The conversation's record. Null until a transcript has been read. */
  record = null;
  /** The cursor of the turns before those held, if any. */
  earlier = null;
  /** The transcript shows everything up to this event. */
  storedThrough = 0;
  /** The states of the writes whose outcome came late, by key. */
  settledLate = new Map();
  /** The user's requests whose write still awaits approval. */
  requests = [];
  #stored = [];
  #heard = new Map();

  /** Whether `latest` overlaps the turns held, and so leaves no gap after them. */
  joins(latest) {
    return !latest.earlier || this.#placeOf(latest.turns[0]?.message_id) >= 0;
  }

  /** Whether `latest` tells of a late outcome for the first time. That changes an earlier turn's call too. */
  lacksNewsIn(latest) {
    const hasStarted = ({ write }) => !latest.approvals.some((it) => it.write.key === write.key);
    return (
      this.requests.some(hasStarted) ||
      [...lateStates(latest.turns)].some(([key, state]) => this.settledLate.get(key) !== state)
    );
  }

  takeLatest(latest) {
    const place = this.#placeOf(latest.turns[0]?.message_id);
    if (place <= 0) this.earlier = latest.earlier;
    this.#store([...this.#stored.slice(0, Math.max(place, 0)), ...latest.turns]);
    this.record = latest.conversation;
    this.requests = latest.approvals;
    this.storedThrough = latest.last_event_id ?? 0;
    for (const [id, event] of this.#heard) {
      // What the model says with a card is stored only once the card is, so it is kept until then.
      const isRunning = this.#stored[this.#placeOf(event.message_id)]?.status === "unfinished";
      if (id <= this.storedThrough && !isRunning) this.#heard.delete(id);
    }
  }

  takeEarlier(cursor, page) {
    if (cursor !== this.earlier) return;
    this.earlier = page.earlier;
    this.#store([...page.turns, ...this.#stored]);
  }

  /** An event may come twice, from two streams. True if the transcript must be read again. */
  hear(event) {
    const isProvisional = PROVISIONAL.includes(event.type);
    if (isProvisional && (event.id > this.storedThrough || event.type === "discard"))
      this.#heard.set(event.id, event);
    return !this.record || (!isProvisional && (event.id == null || event.id > this.storedThrough));
  }

  /** Oldest first. A running turn has `streamed`, the text of its current step so far. */
  turns() {
    const turns = [...this.#stored];
    const heard = [...this.#heard.values()].sort((one, other) => one.id - other.id);
    for (const [message_id, events] of Map.groupBy(heard, (event) => event.message_id)) {
      const place = this.#placeOf(message_id);
      const turn = turns[place] ?? { message_id, status: "unfinished", entries: openingOf(events) };
      if (turn.status === "unfinished")
        turns[place < 0 ? turns.length : place] = { ...turn, streamed: textOf(events) };
    }
    return turns;
  }

  requestFor(write) {
    return this.requests.find((request) => request.write.key === write?.key);
  }

  has(messageId) {
    return this.turns().some((turn) => turn.message_id === messageId && turn.entries.length);
  }

  #placeOf(messageId) {
    return this.#stored.findLastIndex((turn) => turn.message_id === messageId);
  }

  #store(turns) {
    this.#stored = turns;
    this.settledLate = lateStates(turns);
  }
}

function lateStates(turns) {
  const news = turns.flatMap((turn) => turn.entries).filter((entry) => entry.kind === "resolved");
  return new Map(news.map(({ write }) => [write.key, write.state]));
}

function openingOf(events) {
  return events.filter((event) => event.type === "message").slice(0, 1);
}

function textOf(events) {
  let [step, text] = [null, ""];
  for (const event of events) {
    if (event.type === "text") [step, text] = [event.step, (event.step === step ? text : "") + event.text];
    else if (event.type === "discard" && event.step === step) text = "";
  }
  return text;
}
