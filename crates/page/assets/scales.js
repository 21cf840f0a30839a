// Colouring by a figure. Each scale goes from faint to strong in one hue, so it reads in grey too.

import { h } from "./dom.js";
import { currentRoute, hrefWith } from "./route.js";
import { choice } from "./parts.js";
import { number, percent } from "./words.js";

/** @typedef {{name: string, title: string, field: keyof Shaded, steps: number[], labels: string[], format: (value: Figure | undefined) => string}} Scale */

/** @type {Scale[]} */
const SCALES = [
  { name: "utilization", title: "Utilization", field: "utilization", steps: [0.2, 0.4, 0.6, 0.85], labels: ["0", "20%", "40%", "60%", "85%"], format: percent },
  { name: "stall", title: "Stall", field: "stall", steps: [0.01, 0.05, 0.2, 0.5], labels: ["0", "1%", "5%", "20%", "50%"], format: percent },
  { name: "errors", title: "Errors", field: "errors_per_second", steps: [Number.MIN_VALUE, 0.1, 1, 10], labels: ["0", ">0", "0.1/s", "1/s", "10/s"], format: number },
];

/** For a single reading, which has no rates. @type {Scale} */
export const LIFETIME = { name: "errors", title: "Errors so far", field: "lifetime_errors", steps: [1, 100, 1000, 10_000], labels: ["0", "1", "100", "1k", "10k"], format: number };

export function currentScale() {
  return SCALES.find((scale) => scale.name === currentRoute().params.colour) ?? SCALES[0];
}

/** From 0 to 4, or -1 if it is unknown. @param {Scale} scale @param {Shaded} figures */
export function levelOf(scale, figures) {
  const value = figures[scale.field] ?? null;
  return value === null ? -1 : scale.steps.filter((step) => value >= step).length;
}

/** @param {number} level */
export function classOf(level) {
  return level < 0 ? "unread" : `level${level}`;
}

/** @param {Shaded} figures */
export function figuresInWords({ utilization, stall, errors_per_second, lifetime_errors: total }) {
  if (total !== undefined) return `${number(total)} errors so far`;
  return `${percent(utilization)} used · ${percent(stall)} stalled · ${number(errors_per_second)} errors/s`;
}

export function scaleChoice() {
  const chosen = currentScale();
  return choice("Colour by", SCALES.map((it) => [it.title, hrefWith({ colour: it.name }), it === chosen]));
}

/** @param {string} look @param {string} words */
export function key(look, words) {
  return h("span.key", {}, h("i", { class: look }), words);
}

/** @param {Scale} scale */
export function scaleKeys(scale) {
  return [
    h("span.ramp", {}, scale.labels.map((label, level) => h("span", {}, h("i", { class: classOf(level) }), label))),
    key("unread", "not read"),
    key("down", "down or missing"),
  ];
}
