// The server's time, from its Date headers and a monotonic timer. The browser's own clock may be hours out.

const STALEST_HEADER_MS = 10_000;
let offset = null;

export function setClock(dateHeader) {
  const seen = Date.parse(dateHeader) - performance.now();
  // A header is rounded down and arrives late, so the highest reading is the best, unless the server's clock was reset.
  if (!Number.isNaN(seen) && (offset === null || seen > offset || seen < offset - STALEST_HEADER_MS))
    offset = seen;
}

export function now() {
  return offset === null ? Date.now() : performance.now() + offset;
}
