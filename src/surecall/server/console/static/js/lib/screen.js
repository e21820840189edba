// Draws the whole page from its state, at most once a frame.

import { patch } from "./dom.js";

const watchers = [];
let view = () => null;
let isDue = false;

export function show(next) {
  view = next;
  redraw();
}

export function redraw() {
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(drawNow);
}

export function drawNow() {
  isDue = false;
  const afterwards = watchers.map((watch) => watch());
  patch(document.getElementById("app"), [view()]);
  for (const finish of afterwards) finish?.();
}

/** `watch` runs before each drawing, and the function that it returns runs after it. */
export function aroundDrawing(watch) {
  watchers.push(watch);
}

/** Only for the user's own actions: news from the server never moves the focus. */
export function focusOn(selector) {
  drawNow();
  document.querySelector(selector)?.focus({ preventScroll: true });
}

/** A page's form changes its height from step to step, and on a phone it stands below the rest. */
export function focusOnForm(part = "h2") {
  focusOn(`.resolution ${part}`);
  document.querySelector(".resolution")?.scrollIntoView({ block: "nearest" });
}

/** For screen readers, which get whole answers and not each piece of a stream. */
export function announce(text) {
  const line = document.createElement("p");
  line.textContent = text;
  document.getElementById("announcements").append(line);
  setTimeout(() => line.remove(), 10_000);
}
