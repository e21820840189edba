// Something that a person asks of the API while they watch. It is never sent later on its own: what they saw when
// they decided may no longer hold by then.

import { parse } from "../lib/json.js";
import { redraw } from "../lib/screen.js";
import { newId } from "../lib/storage.js";
import { backOff } from "../lib/waiting.js";
import { orOffline, request } from "./api.js";

export class Action {
  /** The name of what is under way, if anything is. */
  doing = null;
  problem = null;
  #key = newId();

  /** `reread` brings the page up to date, before the buttons come back. */
  constructor(signal, reread) {
    Object.assign(this, { signal, reread });
  }

  /** The answer. Null if there is a `problem`, or if the page was left before the answer came. */
  async send(name, route, body) {
    if (this.doing) return null;
    [this.doing, this.problem] = [name, null];
    redraw();
    let [answer, problem] = [null, null];
    await this.#post(route, body).then(
      (value) => (answer = value),
      (thrown) => (problem = thrown),
    );
    // Without a clear answer it may have been carried out, so another try must count as the same one.
    if (!problem || problem.isRefusal) {
      this.#key = newId();
      await this.reread();
    }
    [this.doing, this.problem] = [null, problem];
    redraw();
    return answer;
  }

  async #post(route, body) {
    const send = () => request(route, { body, headers: { "Idempotency-Key": this.#key } });
    let response = await send();
    // 202 means that the server is still at it.
    while (response.status === 202) {
      await backOff(2, null, this.signal);
      if (this.signal.aborted) return null;
      response = await send();
    }
    return orOffline(response.text().then(parse));
  }
}
