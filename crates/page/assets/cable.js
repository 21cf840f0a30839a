// A link's cable: its modules, its lanes, and its light and error rates over time.

import { timeChart } from "./charts.js";
import { h } from "./dom.js";
import { card } from "./parts.js";
import { table } from "./table.js";
import { UNKNOWN, capitalized, errorRate, portName } from "./words.js";

/** @typedef {{end: LinkEnd, page: EndPage}} Side */

/** Error rates are charted by their powers of ten, and 0 is drawn here. */
const LOWEST_POWER = -18;
/** @type {[string, string, (value: Figure | undefined) => string][]} */
const LANE_COLUMNS = [
  ["lane_ber", "Error rate", errorRate],
  ["rx_power", "Light in", inUnits("dBm")],
  ["tx_power", "Light out", inUnits("dBm")],
  ["bias", "Bias", inUnits("mA")],
];
/** The lanes' table has these, and the rest only say how sure a rate is. */
const LEFT_OUT = /each lane|^light |^laser bias|^errors behind|^link quality/;

/** @param {string} unit @param {number} [decimals] */
function inUnits(unit, decimals = 1) {
  return (/** @type {Figure | undefined} */ value) => (typeof value === "number" ? `${value.toFixed(decimals).replace(/^-(?=[0.]+$)/, "")} ${unit}` : UNKNOWN);
}

/** @param {Measured} measured @param {string} name */
function indexed(measured, name) {
  const values = measured[name];
  return typeof values === "object" ? values : {};
}

/** @param {Side} side */
function lanes({ end, page: { measured } }) {
  const columns = LANE_COLUMNS.filter(([name]) => name in measured);
  const numbers = [...new Set(columns.flatMap(([name]) => Object.keys(indexed(measured, name))))];
  /** @param {typeof LANE_COLUMNS[0]} column @returns {Column<string>} */
  const columnOf = ([name, title, format]) => {
    const { low = -Infinity, high = Infinity } = indexed(measured, `${name}_limit`);
    const cell = (/** @type {string} */ lane) => {
      const value = indexed(measured, name)[lane];
      return h("span", { class: value !== undefined && (value < low || value > high) && "bad" }, format(value));
    };
    return { title, look: "number", cell };
  };
  return numbers.length > 0 && card(`Lanes of ${portName(end)}`, null, table([{ title: "Lane", cell: (lane) => lane }, ...columns.map(columnOf)], numbers));
}

/** @param {Side[]} sides */
function readings(sides) {
  const titles = [...new Set(sides.flatMap(({ page }) => page.gauges.map(([title]) => title)))].filter((title) => !LEFT_OUT.test(title));
  /** @param {Side} side @returns {Column<string>} */
  const columnOf = ({ end, page }) => ({ title: portName(end), cell: (title) => page.gauges.find(([it]) => it === title)?.[1] });
  return titles.length > 0 && card("Cable and modules", null, h("div.readings", {}, table([{ title: "", cell: capitalized }, ...sides.map(columnOf)], titles)));
}

/** @param {string[]} times @param {Side[]} sides @param {string} name @param {string} title @param {string | null} unit null for an error rate */
function chart(times, sides, name, title, unit) {
  const scaled = (/** @type {Figure} */ value) => (value === null || unit ? value : Math.max(LOWEST_POWER, Math.log10(value)));
  const series = sides.map(({ end, page }) => ({ name: portName(end), values: page.gauge_series[name]?.map(scaled) ?? times.map(() => null) }));
  const known = series.flatMap((it) => it.values.flatMap((value) => value ?? []));
  if (!known.some((value) => unit || value > LOWEST_POWER)) return null;
  const format = unit ? inUnits(unit) : (/** @type {Figure} */ power) => errorRate(power === null ? null : power > LOWEST_POWER ? 10 ** power : 0);
  return card(title, null, timeChart(times, series, format, [2 * Math.floor(Math.min(...known) / 2 - 0.25), 2 * Math.ceil(Math.max(...known) / 2 + 0.25)]));
}

/** @param {string[]} times @param {Side[]} sides */
export function cableCards(times, sides) {
  const cards = [
    chart(times, sides, "raw_ber", "Bit error rate before correction", null),
    chart(times, sides, "rx_power", "Light received, in the weakest lane", "dBm"),
    chart(times, sides, "effective_ber", "Bit error rate after correction", null),
    chart(times, sides, "module_temperature", "Module temperature", "°C"),
  ].filter(Boolean);
  const [table, ofLanes] = [readings(sides), sides.map(lanes).filter(Boolean)];
  return [cards.length > 0 && h("div.pair", {}, cards), table && h("div.pair", {}, table, h("div.stack", {}, ofLanes))];
}
