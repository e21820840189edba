// A list marked `data-follows` stays at its end while the reader is there, and otherwise keeps their place.

import { aroundDrawing, redraw } from "../lib/screen.js";

const FAR_FROM_END_PX = 80;
/** Where each list was after the last drawing, if that was its end. */
const ends = new WeakMap();

const lists = () => [...document.querySelectorAll("[data-follows]")].filter((list) => list.offsetParent);
const gapOf = (list) => list.scrollHeight - list.scrollTop - list.clientHeight;

function isFollowed(list) {
  // A growing composer, a phone's keyboard or a narrower window hides the end, though the reader has not moved.
  const end = ends.get(list);
  const isUnmoved = end?.top === list.scrollTop && end.height === list.scrollHeight;
  return gapOf(list) < 2 || isUnmoved || (end !== undefined && end.width !== list.clientWidth);
}

export function isScrolledUp() {
  const thread = document.querySelector(".thread");
  return Boolean(thread) && !isFollowed(thread) && gapOf(thread) > FAR_FROM_END_PX;
}

export function scrollToEnd() {
  for (const list of lists()) list.scrollTop = list.scrollHeight;
  redraw();
}

function placeIn(list) {
  const top = list.getBoundingClientRect().top;
  const turns = [...list.querySelectorAll("[data-turn]")];
  const anchor = turns.find((turn) => turn.getBoundingClientRect().bottom > top);
  return anchor && { anchor, top: anchor.getBoundingClientRect().top };
}

function restore(list, place) {
  if (place?.anchor.isConnected) {
    const moved = place.anchor.getBoundingClientRect().top - place.top;
    if (moved) list.scrollTop += moved;
    ends.delete(list);
  } else {
    list.scrollTop = list.scrollHeight;
    ends.set(list, { top: list.scrollTop, height: list.scrollHeight, width: list.clientWidth });
  }
}

export function followLists() {
  addEventListener("resize", redraw);
  aroundDrawing(() => {
    const places = new Map(lists().map((list) => [list, isFollowed(list) ? null : placeIn(list)]));
    return () => lists().forEach((list) => restore(list, places.get(list)));
  });
}
