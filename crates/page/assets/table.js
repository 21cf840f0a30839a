// Tables.

import { h } from "./dom.js";
import { go, hrefWith } from "./route.js";

/**
 * @template Row
 * @param {Column<Row>[]} columns @param {Row[]} rows
 * @param {{sort?: string, href?: (row: Row) => string | null}} [options] with `sort`, headings change the order;
 *   `href` is where a click beside a row's links leads
 */
export function table(columns, rows, { sort, href } = {}) {
  const head = columns.map((column) => {
    const order = sort && column.sort === sort && (sort === "name" ? "ascending" : "descending");
    const words = sort && column.sort ? h("a", { href: hrefWith({ sort: column.sort, offset: null }) }, column.title) : column.title;
    return h("th", { class: column.look, scope: "col", "aria-sort": order }, words);
  });
  const body = rows.map((row) => {
    const target = href?.(row);
    const onclick = (/** @type {MouseEvent} */ event) => {
      if (!(/** @type {Element} */ (event.target).closest("a")) && getSelection()?.isCollapsed) go(target ?? null);
    };
    return h("tr", target ? { class: "leads", onclick } : {}, columns.map((it) => h("td", { class: it.look }, it.cell(row))));
  });
  return h("div.scroll", {}, h("table", {}, h("thead", {}, h("tr", {}, head)), h("tbody", {}, body)));
}
