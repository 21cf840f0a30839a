// Each state has a shape of its own, so that none is told by colour alone.

import { h } from "./dom.js";

/** A body and the sign on it, in a square of 16. @type {Record<Verdict, [string, string]>} */
const BADGES = {
  critical: ["M5 .5h6L15.5 5v6L11 15.5H5L.5 11V5z", "M5.5 5.5l5 5m0-5-5 5"],
  warning: ["M8 .5 16 15H0z", "M8 6v3.5m0 2.7v.1"],
  ok: ["M8 .5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15", "m4.8 8.3 2.2 2.2 4.2-4.7"],
  unknown: ["M8 .5a7.5 7.5 0 1 0 0 15 7.5 7.5 0 0 0 0-15", "M6 6.2c0-2.5 4-2.5 4 0C10 7.7 8 7.5 8 9.2m0 2.5v.1"],
};

const LINES = {
  logo: "M2.5 3v10l11-10v10z",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9m3.3 7.8L14 14",
  theme: "M13.5 9.5A6 6 0 0 1 6.5 2.5a6 6 0 1 0 7 7",
  share: "m6.5 9.5 3-3M7 4.5l1.3-1.3a3.2 3.2 0 0 1 4.5 4.5L11.5 9M9 11.5l-1.3 1.3a3.2 3.2 0 0 1-4.5-4.5L4.5 7",
  download: "M8 2v8M5 7.5l3 3 3-3M3 13.5h10",
  back: "M10 3.5 5.5 8l4.5 4.5",
  forward: "M6 3.5 10.5 8 6 12.5",
  pause: "M5.5 3.5v9m5-9v9",
  play: "M5 3v10l8-5z",
  plus: "M8 3v10M3 8h10",
  minus: "M3 8h10",
  fit: "M2.5 6V2.5H6m4 0h3.5V6m0 4v3.5H10m-4 0H2.5V10",
  close: "m4 4 8 8m0-8-8 8",
};

/** @param {keyof typeof LINES} name */
export function icon(name) {
  return h("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": true }, h("path", { d: LINES[name] }));
}

/** For use inside a drawing. @param {Verdict} verdict @param {string} [transform] */
export function badgeShape(verdict, transform) {
  const [body, sign] = BADGES[verdict];
  return h(`g.shape.${verdict}`, { transform }, h("path.body", { d: body }), h("path.sign", { d: sign }));
}

/** @param {Verdict} verdict */
export function badge(verdict) {
  return h("svg.badge", { viewBox: "0 0 16 16", role: "img", "aria-label": verdict }, badgeShape(verdict));
}
