// Something that is read from the API. After a passing failure it reads again by itself, so its error goes when
// the cause does.

import { redraw } from "../lib/screen.js";
import { backOff } from "../lib/waiting.js";

export class Resource {
  /** Null until it has been read. A failure leaves it as it was. */
  value = null;
  problem = null;
  #reads = 0;

  /** `read` gives a promise of the value. It is no longer repeated once `signal` is aborted. */
  constructor(signal, read) {
    Object.assign(this, { signal, read });
  }

  /** Ends after one try, and never throws. */
  refresh() {
    return this.#try(0);
  }

  async #try(failures) {
    const read = ++this.#reads;
    const isLatest = () => read === this.#reads && !this.signal.aborted;
    const outcome = await this.read().then(
      (value) => ({ value, problem: null }),
      (problem) => ({ problem }),
    );
    // A slow answer must not replace a newer one.
    if (!isLatest()) return;
    Object.assign(this, outcome);
    redraw();
    if (this.problem && !this.problem.isRefusal)
      backOff(failures, this.problem, this.signal).then(() => isLatest() && this.#try(failures + 1));
  }
}
