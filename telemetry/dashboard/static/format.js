// This module formats numbers, times and states for display.

import { h } from "./dom.js";

export const STATUSES = {
  running: "Running",
  waiting_for_human: "Needs a person",
  waiting: "Waiting",
  failed: "Failed",
  interrupted: "Interrupted",
  cancelled: "Cancelled",
  done: "Done",
};

// Each state has a symbol, so that it can be recognised without its colour.
const MARKS = {
  pending: "○",
  running: "●",
  waiting: "?",
  done: "✓",
  undone: "↶",
  reused: "=",
  failed: "✕",
  stopped: "■",
  skipped: "–",
  blocked: "–",
  warning: "!",
};
const STATE_OF_STATUS = {
  waiting_for_human: "waiting",
  interrupted: "warning",
  cancelled: "stopped",
};

export const stateOf = (status) => STATE_OF_STATUS[status] ?? status;

/** Returns the small round icon of a span's state. */
export function mark(state) {
  return h("span.mark", { "data-state": state, role: "img", "aria-label": state }, MARKS[state]);
}

/** Returns the coloured label of a run's status. */
export function pill(status, isIncomplete = false) {
  if (status === "done" && isIncomplete)
    return h("span.pill", { "data-state": "warning" }, "Incomplete");
  return h("span.pill", { "data-state": stateOf(status) }, STATUSES[status] ?? status);
}

export const number = (n) => (n == null ? "–" : String(n).replace(/\B(?=(\d{3})+$)/g, ","));
export const counted = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const withSpaces = (name) => name.replaceAll("_", " ");

export function clipped(text, limit) {
  // The text is split into code points, so that no surrogate pair is cut in half.
  const characters = [...text.slice(0, 2 * limit + 1)];
  return characters.length > limit ? `${characters.slice(0, limit).join("")}…` : text;
}

export function money(dollars) {
  if (dollars == null) return "–";
  if (dollars > 0 && dollars < 0.0001) return "<$0.0001";
  return `$${dollars.toFixed(dollars > 0 && dollars < 1 ? 4 : 2)}`;
}

/** Formats the cost of several runs, of which `unpriced` have no known cost. */
export function totalCost({ cost, unpriced }) {
  return unpriced ? (cost ? `over ${money(cost)}` : money(null)) : money(cost);
}

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 0.00995) return `${+(seconds * 1000).toFixed(1)} ms`;
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const whole = Math.round(seconds);
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

/** A run that was killed lasted until its last event, and for an unknown time after that. */
export const timeOf = ({ status, seconds }) =>
  `${status === "interrupted" && seconds != null ? "≥ " : ""}${duration(seconds)}`;

/** Formats a Unix time as local time, in the same form as `supervisor runs`. */
export function date(at) {
  const offsetSeconds = new Date(at * 1000).getTimezoneOffset() * 60;
  return new Date((at - offsetSeconds) * 1000).toISOString().slice(0, 16).replace("T", " ");
}

/** Returns how long ago a time was, however long that is. */
export function age(at) {
  const days = Math.floor((Date.now() / 1000 - at) / 86400);
  return days < 1 ? ago(at) : h("time", { title: date(at) }, `${counted(days, "day")} ago`);
}

export function ago(at) {
  const minutes = Math.floor((Date.now() / 1000 - at) / 60);
  const recent = minutes < 60 ? `${minutes} min ago` : `${Math.floor(minutes / 60)} h ago`;
  return h(
    "time",
    { title: date(at) },
    minutes < 1 ? "just now" : minutes < 1440 ? recent : date(at),
  );
}
