// Numbers, times and names as people read them.

/** @typedef {import("./api.js").Row} Row */

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
let home = "";

/** @type {(path: string) => void} */
export function setHome(path) {
  home = path;
}

/** @type {(path: string) => string} */
export function shortPath(path) {
  return path === home || path.startsWith(`${home}/`) ? `~${path.slice(home.length)}` : path;
}

/** @type {(path: string) => string} */
export const baseName = (path) => path.slice(path.lastIndexOf("/") + 1) || path;

/** @type {(time: number) => string} */
export const clock = (time) => CLOCK.format(time / 1000);

/** @type {(time: number) => string} */
export const day = (time) => DAY.format(time / 1000);

/**
 * With the day, unless that is today.
 * @type {(time: number) => string}
 */
export function moment(time) {
  const isToday = new Date(time / 1000).toDateString() === new Date().toDateString();
  return isToday ? clock(time) : `${day(time)}, ${clock(time)}`;
}

/** @type {(milliseconds: number) => string} */
export function duration(milliseconds) {
  const seconds = milliseconds / 1000;
  if (seconds < 1) return `${Math.round(milliseconds)} ms`;
  if (seconds < 90) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} d`;
}

/** @type {(time: number) => string} */
export function ago(time) {
  const age = Date.now() - time / 1000;
  return age < 90000 ? "just now" : `${duration(age)} ago`;
}

/** @type {(number: number) => string} */
export const compact = (number) => COMPACT.format(number);

/** @type {(number: number, noun: string) => string} */
export const count = (number, noun) => `${compact(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(numbers: number[]) => number} */
export const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** @type {(...parts: (string | false | undefined)[]) => string} */
export const joined = (...parts) => parts.filter(Boolean).join(" · ");

/** @type {(row: Row | null | undefined, name: string) => string} */
export const detail = (row, name) => String(row?.details[name] ?? "");
