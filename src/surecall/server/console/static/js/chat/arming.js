// A card must not take a press that was meant for something else. So its buttons are off for a moment after they
// appear or move, and a press counts only if it began after that.

import { aroundDrawing, redraw } from "../lib/screen.js";

const STILL_MS = 700;
const armedAt = new Map();
let pressedAt = 0;

export const isArmed = (id) => performance.now() >= (armedAt.get(id) ?? Infinity);

/** The second click of a double click is not, and nor is a finger that was down already. */
export function isDeliberate(id, click) {
  const isByPointer = click.detail > 0;
  return isArmed(id) && click.detail < 2 && (!isByPointer || pressedAt >= armedAt.get(id));
}

function places() {
  const shown = [...document.querySelectorAll("[data-decides]")].filter((row) => row.offsetParent);
  return new Map(shown.map((row) => [row.dataset.decides, row.getBoundingClientRect().top]));
}

export function guardCards() {
  addEventListener("pointerdown", () => (pressedAt = performance.now()), { capture: true });
  // A key that is held down would press whichever button gets the focus.
  addEventListener("keydown", (event) => {
    if (event.repeat && ["Enter", " "].includes(event.key) && event.target.closest("button"))
      event.preventDefault();
  });
  aroundDrawing(() => {
    const before = places();
    return () => {
      const after = places();
      for (const id of armedAt.keys()) if (!after.has(id)) armedAt.delete(id);
      for (const [id, top] of after) {
        if (Math.abs(top - before.get(id)) < 4) continue;
        armedAt.set(id, performance.now() + STILL_MS);
        redraw();
        setTimeout(redraw, STILL_MS + 20);
      }
    };
  });
}
