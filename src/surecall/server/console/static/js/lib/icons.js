import { h } from "./dom.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18z";
const PATHS = {
  alert: "M12 4 2.5 20h19zM12 10v4.5M12 17.3v.2",
  back: "m14.5 6-6 6 6 6",
  calls: "m8.5 7-5 5 5 5M15.5 7l5 5-5 5",
  chart: "M5 20v-8M12 20V4M19 20V9",
  chat: "M4 5h16v11h-9l-4 4v-4H4z",
  check: "m5 12.5 4.5 4.5L19 7.5",
  clip: "M16 7v9a4 4 0 0 1-8 0V6.5a2.7 2.7 0 0 1 5.4 0V15a1.35 1.35 0 0 1-2.7 0V8",
  clock: `${RING}M12 7.5V12l3 2`,
  cross: "m6.5 6.5 11 11M17.5 6.5l-11 11",
  done: `${RING}M8 12.3l2.8 2.7L16 9.5`,
  down: "M12 5v14M6 13l6 6 6-6",
  external: "M14 4h6v6M20 4l-9 9M18 14v6H4V6h6",
  file: "M6 3h8l4 4v14H6zM13.5 3v4.5H18",
  flask: "M9 3h6M10 3v6l-5.5 10a1.3 1.3 0 0 0 1.2 2h12.6a1.3 1.3 0 0 0 1.2-2L14 9V3M7.5 15h9",
  inbox: "M3 13 6 5h12l3 8v6H3zM3 13h5l1.5 2.5h5L16 13h5",
  ledger: "M5 3.5h14v17l-2.5-1.5-2.2 1.5L12 19l-2.3 1.5L7.5 19 5 20.5zM9 9h6M9 13h6",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  list: "M4 6.5h16M4 12h16M4 17.5h16",
  pause: "M8.5 5v14M15.5 5v14",
  person: "M12 4a4 4 0 1 0 0 8 4 4 0 0 0 0-8zM4.5 20.5c1-7 14-7 15 0",
  plus: "M12 5v14M5 12h14",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM16 16l4.5 4.5",
  send: "M12 19V5M6 11l6-6 6 6",
  shield: "M12 3 5 6v6c0 4.5 3 7.5 7 9 4-1.5 7-4.5 7-9V6zM9 12l2.2 2.2L15 10",
  sliders: "M4 7h9M17 7h3M15 4.5v5M4 17h3M11 17h9M9 14.5v5",
  spinner: "M12 4a8 8 0 1 1-8 8",
  stop: "M7 7h10v10H7z",
  theme: `${RING}M12 3v18M12 8l4.5-3.5M12 13l7.5-6M12 18l9-7`,
  thumb: "M8 11v9H4v-9zM8 11l4-7c2 0 2.5 1.5 2 3l-.7 3H20l-2 10H8",
  undo: "M9 5 4 10l5 5M4 10h10a5 5 0 0 1 0 10h-2",
};

export function icon(name) {
  return h(
    "svg.icon",
    { class: `is-${name}`, viewBox: "0 0 24 24", "aria-hidden": true },
    h("path", { d: PATHS[name] }),
  );
}
