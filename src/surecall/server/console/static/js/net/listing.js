// A paged list from the API, newest first.

import { redraw } from "../lib/screen.js";
import { get } from "./api.js";

const PAGE = 30;

export class Listing {
  /** Null until it has been read. */
  items = null;
  hasMore = false;
  problem = null;
  #pages = 1;
  #reads = 0;

  constructor(route, query = {}) {
    Object.assign(this, { route, query });
  }

  async refresh() {
    const read = ++this.#reads;
    const outcome = await this.#read().catch((problem) => ({ problem }));
    if (read === this.#reads) Object.assign(this, outcome);
    redraw();
  }

  more() {
    this.#pages += 1;
    return this.refresh();
  }

  async #read() {
    const items = [];
    let [cursor, left] = [null, this.#pages];
    do {
      const page = await get(this.route, { ...this.query, cursor, limit: PAGE });
      items.push(...page.items);
      cursor = page.next;
    } while (cursor && --left);
    return { items, hasMore: Boolean(cursor), problem: null };
  }
}
