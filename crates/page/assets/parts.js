// Small pieces that several views use.

import { h, valueOf } from "./dom.js";
import { badge, icon } from "./icons.js";
import { go, hrefWith } from "./route.js";
import { grouped, percent } from "./words.js";

const TYPING_PAUSE_MS = 250;
let typing = 0;

/** @param {Content} title @param {Content} tools @param {...Content} content */
export function card(title, tools, ...content) {
  return h("section.card", {}, h("header", {}, h("h2", {}, title), h("div.tools", {}, tools)), content);
}

/** @param {Content} title @param {Content} detail @param {...Content} tools */
export function heading(title, detail, ...tools) {
  return h("div.heading", {}, h("div", {}, h("h1", {}, title), h("p", {}, detail)), h("div.tools", {}, tools));
}

/** @param {Verdict} verdict @param {Content} title @param {...Content} details */
export function banner(verdict, title, ...details) {
  return h(`section.banner.${verdict}`, {}, badge(verdict), h("div", {}, h("h1", {}, title), details.map((it) => h("p", {}, it))));
}

/** @param {string} title @param {...Content} detail */
export function empty(title, ...detail) {
  return h("div.empty", {}, h("strong", {}, title), h("p", {}, detail));
}

/** @param {string} label @param {[string, string | null, boolean][]} options words, target, and whether it is chosen */
export function choice(label, options) {
  const links = options.map(([words, href, isChosen]) => h("a", { href, "aria-current": isChosen }, words));
  return h("div.choice", { role: "group", "aria-label": label }, links);
}

/** Sets one parameter of this view. @param {string} label @param {string} name @param {string | undefined} value @param {string[][]} options */
export function menu(label, name, value, options) {
  const onchange = (/** @type {Event} */ event) => go(hrefWith({ [name]: valueOf(event), offset: null }));
  const all = value && !options.some(([known]) => known === value) ? [...options, [value, value]] : options;
  const items = all.map(([known, words]) => h("option", { value: known }, words));
  return h("select", { "aria-label": label, value: value ?? all[0][0], onchange }, items);
}

/** Sets this view's `filter` while it is typed. @param {string} hint @param {string | undefined} value */
export function filterBox(hint, value) {
  const oninput = (/** @type {Event} */ event) => {
    const [filter, from] = [valueOf(event), location.hash];
    clearTimeout(typing);
    typing = setTimeout(() => from === location.hash && go(hrefWith({ filter, offset: null }), true), TYPING_PAUSE_MS);
  };
  const input = h("input", { type: "search", placeholder: hint, "aria-label": hint, spellcheck: "false", value: value ?? "", oninput });
  return h("label.field", {}, icon("search"), input);
}

/** A condition that a click removes. @param {string} words @param {string} name */
export function condition(words, name) {
  return h("a.chip", { href: hrefWith({ [name]: null, offset: null }), "aria-current": true, "aria-label": `Remove: ${words}` }, words, icon("close"));
}

/** @param {string | null} href @param {...Content} content */
export function action(href, ...content) {
  return href !== null && h("a.button", { href }, content);
}

/** @param {Parameters<typeof icon>[0]} name @param {string} label @param {Handler} onclick @param {boolean} [disabled] */
export function iconButton(name, label, onclick, disabled = false) {
  return h("button.button.square", { type: "button", "aria-label": label, "data-tip": label, disabled, onclick }, icon(name));
}

/** @param {Figure | undefined} share @param {string} [scale] */
export function meter(share, scale = "utilization") {
  const bar = h("i", { style: { width: `${100 * Math.min(1, share ?? 0)}%` } });
  return h(`span.meter.by-${scale}`, { class: !share && "faint" }, h("span", {}, bar), h("b", {}, percent(share)));
}

/** @param {[string, Content][]} pairs */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value || value === 0);
  return h("dl.facts", {}, known.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

/** @param {number} offset @param {number} size of a page @param {number} total */
export function pager(offset, size, total) {
  const end = Math.min(total, offset + size);
  return total > size && h("footer.pager", {},
    h("span.faint", {}, `${grouped(offset + 1)} to ${grouped(end)} of ${grouped(total)}`),
    action(offset > 0 ? hrefWith({ offset: Math.max(0, offset - size) || null }) : null, "Previous"),
    action(end < total ? hrefWith({ offset: end }) : null, "Next"));
}
