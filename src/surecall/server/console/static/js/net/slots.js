// Over HTTP/1.1 a browser opens six connections to a host, for all its tabs together. Streams get five at most,
// so that an ordinary request always has one.

const SLOTS = { follow: 3, request: 2 };

/** Runs `work(true)` while holding a slot of this kind, or `work(false)` if other tabs hold them all. */
export async function withSlot(kind, work) {
  // Browsers offer no locks over plain HTTP, except on loopback.
  if (!navigator.locks) return work(true);
  for (let slot = 0; slot < SLOTS[kind]; slot++) {
    const held = await navigator.locks.request(
      `surecall ${kind} ${slot}`,
      { ifAvailable: true },
      async (lock) => lock && { result: await work(true) },
    );
    if (held) return held.result;
  }
  return work(false);
}
