// Pauses that end early when `signal` is aborted.

/** Also ends on any of `wakers`, each a target and the name of its event. */
function wait(ms, signal, ...wakers) {
  return new Promise((resolve) => {
    if (signal.aborted) return resolve();
    const done = new AbortController();
    const timer = ms === Infinity ? null : setTimeout(finish, ms);
    function finish() {
      clearTimeout(timer);
      done.abort();
      resolve();
    }
    for (const [target, name] of [[signal, "abort"], ...wakers]) {
      target.addEventListener(name, finish, { signal: done.signal });
    }
  });
}

export function pause(ms, signal) {
  return wait(ms, signal, [window, "online"], [document, "visibilitychange"]);
}

export function backOff(failures, problem, signal) {
  const ms = Math.min(250 * 2 ** failures, 10_000) * (0.75 + Math.random() / 2);
  return pause(Math.max(ms, (problem?.retryAfter ?? 0) * 1000), signal);
}

export async function untilVisible(signal) {
  while (document.hidden && !signal.aborted) await pause(Infinity, signal);
}

/** Runs `work` now and then every `ms`, but not in a hidden tab. */
export async function poll(ms, signal, work) {
  while (!signal.aborted) {
    await work();
    await pause(ms, signal);
    await untilVisible(signal);
  }
}
