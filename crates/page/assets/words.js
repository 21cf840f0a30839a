// Figures and names as people read them. What is unknown is a dash, never 0.

export const UNKNOWN = "–";

/** Three digits and a prefix. @param {number} value @returns {[string, string]} */
function scaled(value) {
  let step = 0;
  for (; value >= 999.5 && step < 6; step++) value /= 1000;
  return [value.toFixed(Number(value < 99.95) + Number(value < 9.995)), step ? "kMGTPE"[step - 1] : ""];
}

/** `7.28 GB` @param {number} value */
export function bytes(value) {
  return value === 0 ? "0 B" : `${scaled(value).join(" ")}B`;
}

/** @param {Figure | undefined} value */
export function byteRate(value) {
  return typeof value === "number" ? `${bytes(value)}/s` : UNKNOWN;
}

/** `41`, `0.5` or `1.73M`. A little is never shown as nothing. @param {Figure | undefined} value */
export function number(value) {
  if (typeof value !== "number") return UNKNOWN;
  const [digits, prefix] = scaled(value);
  return value > 0 && value < 0.005 ? "<0.01" : Number(digits) + prefix;
}

/** @param {Figure | undefined} share */
export function percent(share) {
  if (typeof share !== "number") return UNKNOWN;
  if (share > 0 && share < 0.0005) return "<0.1%";
  return `${(100 * share).toFixed(share > 0 && share < 0.0095 ? 1 : 0)}%`;
}

/** `11,664` @param {Figure} count */
export function grouped(count) {
  return count === null ? UNKNOWN : String(count).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${grouped(count)} ${noun}${count === 1 ? "" : noun.endsWith("ch") ? "es" : "s"}`;
}

/** @param {number} seconds */
export function span(seconds) {
  if (seconds < 0.9995) return `${Math.round(1000 * seconds)} ms`;
  if (seconds < 90) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86_400)} days`;
}

/** `2026-03-01 18:00:05`, in the browser's zone. @param {string | number} time */
export function dateTime(time) {
  const date = new Date(time);
  return new Date(date.getTime() - 60_000 * date.getTimezoneOffset()).toISOString().slice(0, 19).replace("T", " ");
}

/** With its date unless that is today's. @param {string | number} time */
export function clock(time) {
  const text = dateTime(time);
  return text.startsWith(dateTime(Date.now()).slice(0, 10)) ? text.slice(11) : text;
}

/** `UTC+5:30` @param {string | number} time */
export function zone(time) {
  const ahead = -new Date(time).getTimezoneOffset();
  const [hours, minutes] = [Math.floor(Math.abs(ahead) / 60), Math.abs(ahead) % 60];
  return ahead ? `UTC${ahead > 0 ? "+" : "−"}${hours}${minutes ? `:${minutes}` : ""}` : "UTC";
}

/** @param {string} text */
export function capitalized(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** `Bad cable` for `bad_cable`. @param {string} name */
export function titleOf(name) {
  return capitalized(name.replaceAll("_", " ").replace(/\brcv\b/, "receive").replace(/\bxmit\b/, "transmit").replace(/\b(guid|lid|sma|fm|vl\d*|[fb]ecn)\b/g, (it) => it.toUpperCase()).replace("pcie", "PCIe"));
}

/** `leaf3:7`. An adapter's first port goes without saying. @param {PortLabel} place */
export function portName({ label, port, kind }) {
  return port === 0 || (port === 1 && kind !== "switch") ? label : `${label}:${port}`;
}

/** @param {string} text @param {number} most */
export function shortened(text, most) {
  const letters = [...text];
  if (letters.length <= most) return text;
  return `${letters.slice(0, most >> 1).join("")}…${letters.slice(1 - Math.ceil(most / 2)).join("")}`;
}

/** `2.0e-4` @param {Figure | undefined} rate */
export function errorRate(rate) {
  if (typeof rate !== "number") return UNKNOWN;
  return rate ? rate.toExponential(1) : "0";
}

/** @param {Head} head */
export function technologyOf(head) {
  return /^infini/i.test(head.technology) ? "InfiniBand" : "Omni-Path";
}
