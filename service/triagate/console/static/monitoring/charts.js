// The monitoring page's figures.

import { h } from "../dom.js";

/** With a further digit near either end, where a bound is decided. */
export function share(value) {
  if (value === null) return "Unknown";
  return `${+(100 * value).toFixed(value < 0.03 || value > 0.99 ? 2 : 1)}%`;
}

/** An estimate in its interval, and a mark, on a scale that fits them. */
export function interval({ value, low, high }, mark) {
  if (value === null) return null;
  const ends = [value, low, high, mark ?? value];
  const [from, to] = [Math.min(...ends), Math.max(...ends)];
  const at = (point) => `${3 + (94 * (point - from)) / (to - from)}%`;
  return h(
    "div.interval",
    { "aria-hidden": "true" },
    h("span.range", { "--from": at(low), "--to": at(high) }),
    mark !== null && h("span.mark", { "--at": at(mark) }),
    h("span.point", { "--at": at(value) }),
  );
}

export function histogram({ reference, recent }, ends) {
  const tallest = Math.max(...reference, ...recent);
  const bar = (kind, part) => h(`span.${kind}`, { "--height": `${(100 * part) / tallest}%` });
  const bin = (part, place) =>
    h(
      "div",
      { title: `${share(recent[place])} recently, ${share(part)} at calibration` },
      bar("reference", part),
      bar("recent", recent[place]),
    );
  return h(
    "div.histogram",
    { "aria-hidden": "true" },
    h("div.bins", reference.map(bin)),
    h("div.ends", ends.map((end) => h("span", end))),
  );
}
