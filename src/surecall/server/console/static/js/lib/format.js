import { now } from "./clock.js";

const formatter = (options) => new Intl.DateTimeFormat(undefined, options);
const TIME = formatter({ hour: "numeric", minute: "2-digit" });
const DAY = formatter({ month: "short", day: "numeric" });
const EXACT = formatter({ dateStyle: "medium", timeStyle: "medium" });
const DECIMAL = new Intl.NumberFormat(undefined, { maximumFractionDigits: 100 });

export const number = (value) => value.toLocaleString();
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
/** From its text, so that no digit is lost. */
export const decimal = (text) => DECIMAL.format(text);

export const exactly = (at) => EXACT.format(new Date(at));

export function when(at) {
  const date = new Date(at);
  const isToday = date.toDateString() === new Date(now()).toDateString();
  return `${isToday ? "Today" : DAY.format(date)}, ${TIME.format(date)}`;
}

export function since(at) {
  const minutes = Math.floor((now() - new Date(at)) / 60_000);
  if (minutes < 60) return minutes < 1 ? "<1 min" : `${minutes} min`;
  return minutes < 2 * 1440 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} days`;
}

export function duration(seconds) {
  if (seconds >= 1) return `${seconds.toFixed(seconds < 10 ? 2 : 0)} s`;
  return seconds < 0.001 ? "<1 ms" : `${Math.round(seconds * 1000)} ms`;
}

export function countdown(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  if (hours >= 48) return `${Math.round(hours / 24)} days`;
  return hours ? `${hours} h ${minutes} min` : `${minutes}:${String(seconds % 60).padStart(2, "0")}`;
}

export function size(bytes) {
  return bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${Number((bytes / 1e6).toFixed(1))} MB`;
}

/** Never rounds to 0% or 100% what is not exactly that. */
export function percent({ count, of }) {
  const rounded = Number(((100 * count) / of).toFixed(1));
  if (rounded === 0 && count > 0) return "<0.1%";
  return rounded === 100 && count < of ? ">99.9%" : `${rounded}%`;
}

/** A code such as `not_reached`, as words. */
export function words(code) {
  return code.toLowerCase().replaceAll("_", " ");
}
