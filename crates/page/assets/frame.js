// What surrounds every view: the tabs, the search, the theme, and the notice that the data is old.

import { h, redraw } from "./dom.js";
import { badge, icon } from "./icons.js";
import { iconButton } from "./parts.js";
import { currentRoute, hrefOf, hrefWith } from "./route.js";
import { searchBox } from "./search.js";
import { titleOf } from "./words.js";

export const TABS = ["overview", "map", "links", "jobs", "events", "hosts"];
const THEME = "fabwatch-theme";

let shared = "";

/** Storage may be forbidden, and the theme then lasts as long as the page. @param {string} [theme] */
export function setTheme(theme) {
  try {
    if (theme) localStorage.setItem(THEME, theme);
    theme ??= localStorage.getItem(THEME) ?? undefined;
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
  if (theme) document.documentElement.dataset.theme = theme;
}

function toggleTheme() {
  const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  setTheme((document.documentElement.dataset.theme ?? usual) === "dark" ? "light" : "dark");
}

/** With a history, the address is of this very sweep. @param {Status | null} status @param {Head | undefined} head */
function share(status, head) {
  const at = currentRoute().params.at ?? (status?.history ? (head?.time ?? status.time) : null);
  shared = `${location.origin}${location.pathname}${hrefWith({ at })}`;
  redraw();
  const dialog = /** @type {HTMLDialogElement} */ (document.querySelector("dialog"));
  dialog.showModal();
  dialog.querySelector("input")?.select();
}

/** @param {Status | null} status */
function shareDialog(status) {
  const close = () => document.querySelector("dialog")?.close();
  // Unlike the clipboard's own interface, this works on a page without TLS.
  const copy = () => {
    document.querySelector("dialog")?.querySelector("input")?.select();
    document.execCommand("copy");
  };
  return h("dialog", { "aria-label": "Link to this view" },
    h("h2", {}, "Link to this view"),
    h("input", { readonly: true, "aria-label": "Address", value: shared, oncopy: () => setTimeout(close) }),
    h("p.faint", {}, status?.history
      ? "It opens this sweep for as long as the history keeps it."
      : "This server keeps no history, so a link to a past sweep lasts only minutes."),
    h("div.tools", {}, h("button.button", { type: "button", onclick: copy }, "Copy"), h("button.button", { type: "button", onclick: close }, "Close")));
}

/** @param {Status | null} status @param {Head | undefined} head */
export function topBar(status, head) {
  const { view, params } = currentRoute();
  const current = { link: "links", worst: "links", node: "map", host: "hosts", job: "jobs" }[view] ?? view;
  const alarm = !params.at && status && status.status !== "ok" && badge(status.status);
  const tabs = TABS.map((tab) => h("a", { href: hrefOf(tab), "aria-current": tab === current && "page" }, titleOf(tab), tab === "overview" && alarm));
  return h("header.top", {},
    h("button.skip.button", { type: "button", onclick: () => document.querySelector("main")?.focus() }, "Skip to the content"),
    h("a.brand", { href: hrefOf("overview") }, icon("logo"), h("span", {}, "fabwatch")),
    h("nav", { "aria-label": "Views" }, tabs),
    searchBox(),
    h("div.tools", {}, iconButton("share", "Link to this view", () => share(status, head)), iconButton("theme", "Light or dark", toggleTheme)),
    shareDialog(status));
}

/** @param {string | null} text */
export function notice(text) {
  return h("div.notice", { role: "alert" }, text && [badge("warning"), h("span", {}, text)]);
}
