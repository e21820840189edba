// A paged list from the API. `listView` in panes.js draws one.

import { get } from "./api.js";
import { Resource } from "./resource.js";

const PAGE = 30;
const LARGE_PAGE = 200;

export class Listing extends Resource {
  #pages = 1;

  constructor(signal, route, query = {}) {
    super(signal, () => this.#readPages());
    Object.assign(this, { route, query });
  }

  /** Undefined until it has been read. */
  get items() {
    return this.value?.items;
  }

  get hasMore() {
    return Boolean(this.value?.hasMore);
  }

  more() {
    this.#pages += 1;
    return this.refresh();
  }

  all() {
    this.#pages = Infinity;
    return this.refresh();
  }

  /** Starts again at the first page of another query. */
  filter(query) {
    [this.query, this.#pages, this.value] = [query, 1, null];
    return this.refresh();
  }

  async #readPages() {
    const items = [];
    let [cursor, left] = [null, this.#pages];
    do {
      const page = await get(this.route, {
        ...this.query,
        cursor,
        limit: left === Infinity ? LARGE_PAGE : PAGE,
      });
      items.push(...page.items);
      cursor = page.next;
    } while (cursor && --left && !this.signal.aborted);
    return { items, hasMore: Boolean(cursor) };
  }
}
