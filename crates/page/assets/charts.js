// Charts that fill whatever width they get: the lines stretch, and the labels are ordinary text.

import { h } from "./dom.js";
import { go, hrefWith } from "./route.js";
import { UNKNOWN, clock, counted } from "./words.js";

/** @typedef {{name: string, values: Figure[]}} Series */

const SIZE = 1000;

/** The lowest round figure at or above `value`. @param {number} value */
function ceiling(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([1, 2, 4, 6, 8].find((step) => step * unit >= value) ?? 10);
}

/** The stretches of known values, as ranges of places. @param {Figure[]} values @param {boolean} [isKnown] */
function runs(values, isKnown = true) {
  /** @type {[number, number][]} */
  const found = [];
  values.forEach((value, at) => {
    if ((value !== null) !== isKnown) return;
    const last = found.at(-1);
    if (last?.[1] === at - 1) last[1] = at;
    else found.push([at, at]);
  });
  return found;
}

/** No line crosses an unknown value. @param {number[]} xs @param {Figure[]} values @param {number} top */
function trace(xs, values, top) {
  const parts = runs(values).map(([first, last]) => {
    const points = values.slice(first, last + 1).map((value, at) => `${xs[first + at].toFixed(1)} ${(SIZE * (1 - (value ?? 0) / top)).toFixed(1)}`);
    const line = `M${points.join("L")}h0`;
    return { line, area: `${line}V${SIZE}H${xs[first].toFixed(1)}z` };
  });
  return [h("path.area", { d: parts.map((it) => it.area).join("") }), h("path.line", { d: parts.map((it) => it.line).join("") })];
}

/** @param {Content} content */
function canvas(content) {
  return h("svg", { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", "aria-hidden": true }, content);
}

/** @param {Figure[]} values @param {string} [look] */
export function sparkline(values, look) {
  const xs = values.map((_, at) => (values.length > 1 ? (SIZE * at) / (values.length - 1) : SIZE));
  return h("span.spark", { class: look }, canvas(trace(xs, values, 1.1 * Math.max(...values.map(Number)) || 1)));
}

/**
 * A click goes to that moment; a tap only shows its figures.
 * @param {string[]} times @param {Series[]} series @param {(value: Figure) => string} format
 * @param {number | [number, number]} extent the least top, so that noise does not fill the chart; or the bottom and the top
 */
export function timeChart(times, series, format, extent) {
  // The first sweep has no rates, which is no gap.
  const start = Math.max(0, times.findIndex((_, at) => series.some((it) => it.values[at] !== null)));
  [times, series] = [times.slice(start), series.map((it) => ({ ...it, values: it.values.slice(start) }))];
  const moments = times.map((time) => Date.parse(time));
  const [first, last] = [moments[0] ?? 0, moments.at(-1) ?? 0];
  const xs = moments.map((moment) => (last > first ? (SIZE * (moment - first)) / (last - first) : SIZE));
  const [bottom, top] = Array.isArray(extent) ? extent : [0, ceiling(Math.max(extent, ...series.flatMap((it) => it.values.map(Number))))];
  const above = (/** @type {Figure[]} */ values) => values.map((value) => (value === null ? null : Math.max(0, value - bottom)));
  const anyKnown = times.map((_, at) => (series.some((it) => it.values[at] !== null) ? 1 : null));
  const gaps = runs(anyKnown, false).map(([from, to]) => {
    const [left, right] = [xs[from - 1] ?? 0, xs[to + 1] ?? SIZE].map((x) => (100 * x) / SIZE);
    return h("i.gap", { style: { left: `${left}%`, width: `${right - left}%` } });
  });
  const columns = times.map((time, at) => {
    const [left, right] = [at ? (xs[at - 1] + xs[at]) / 2 : 0, (xs[at] + (xs[at + 1] ?? SIZE)) / 2];
    const lines = series.map(({ name, values }) => `${name}: ${values[at] === null ? "no reading" : format(values[at])}`);
    return h("g.moment", { "data-tip": [clock(time), ...lines].join("\n"), onclick: (/** @type {PointerEvent} */ event) => event.pointerType !== "touch" && go(hrefWith({ at: time })) },
      h("rect", { x: left, width: right - left, height: SIZE }), h("path", { d: `M${xs[at]} 0V${SIZE}` }));
  });
  const ticks = last > first ? [first, (first + last) / 2, last] : [];
  return h("figure.chart", { class: Array.isArray(extent) && "unfilled" },
    h("div.y", {}, [top, (top + bottom) / 2, bottom].map((value) => h("span", {}, format(value)))),
    h("div.plot", {}, gaps, canvas([series.map((it, at) => h(`g.series${at}`, {}, trace(xs, above(it.values), top - bottom))), columns])),
    h("div.x", {}, ticks.map((moment) => h("span", {}, clock(moment)))),
    series.length > 1 && h("figcaption", {}, series.map(({ name, values }, at) => (
      h(`span.key.series${at}`, {}, h("i"), name, h("b", {}, values.length ? format(values[values.length - 1]) : UNKNOWN))))));
}

/** Ports by tenths of utilization. @param {number[]} buckets */
export function histogram(buckets) {
  const most = Math.max(1, ...buckets);
  const bars = buckets.map((count, at) => {
    const words = `${10 * at} to ${10 * at + 10}% used\n${counted(count, "port")}`;
    return h("div", { "data-tip": words, role: "img", "aria-label": words },
      h("span", {}, count > 0 && (count < 10_000 ? count : `${Math.round(count / 1000)}k`)),
      h("i", { style: { height: count ? `max(2px, ${(82 * count) / most}%)` : "0" } }));
  });
  return h("figure.histogram.by-utilization", {}, h("div.bars", {}, bars), h("div.x", {}, ["0", "50%", "100%"].map((it) => h("span", {}, it))));
}
