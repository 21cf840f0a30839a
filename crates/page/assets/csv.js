// Tables as files for a spreadsheet.

import { h, printable } from "./dom.js";
import { icon } from "./icons.js";

/** Where a cell may begin with a formula. Many spreadsheets part cells at semicolons, whatever the quotes. */
const FORMULA = /(^|[;\n])(?=[\s"]*[=+\-@＝＋－＠])/g;

/** @param {string | number | null} value */
function cell(value) {
  if (typeof value !== "string") return String(value ?? "");
  const text = printable(value).replace(FORMULA, "$1'");
  return /[",;\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** @param {CsvRow[]} rows */
export function toCsv(rows) {
  const names = [...new Set(rows.flatMap((row) => Object.keys(row).filter((name) => row[name] !== undefined)))];
  const lines = [names, ...rows.map((row) => names.map((name) => row[name]))];
  return lines.map((line) => `${line.map(cell).join(",")}\r\n`).join("");
}

/** @param {string} name @param {string} time @param {() => CsvRow[] | Promise<CsvRow[]>} rows */
export function csvButton(name, time, rows) {
  const onclick = async () => {
    try {
      // The mark makes Excel read it as UTF-8.
      const href = URL.createObjectURL(new Blob(["\ufeff", toCsv(await rows())], { type: "text/csv" }));
      const download = `fabwatch-${name}-${time.slice(0, 19).replaceAll(":", "")}Z.csv`;
      Object.assign(document.createElement("a"), { href, download }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    } catch (error) {
      alert(`Nothing was exported: ${error instanceof Error ? error.message : error}`);
    }
  };
  return h("button.button", { type: "button", "aria-label": `Export ${name} as CSV`, onclick }, icon("download"), "CSV");
}
