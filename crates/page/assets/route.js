// Everything that a view shows is in the URL's fragment, which no proxy's prefix changes.

import { h, replaceAddress } from "./dom.js";

/** A report has the map and no other view. */
const isReport = document.getElementById("documents") !== null;

/** @returns {Route} */
export function currentRoute() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/);
  return { view: path || "overview", params: Object.fromEntries(new URLSearchParams(query)) };
}

/** Without those that are empty. @param {Params} params */
export function queryOf(params) {
  const given = Object.entries(params).filter(([, value]) => value || value === 0);
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return query.size ? `?${String(query).replaceAll("%3A", ":")}` : "";
}

/** Another view of the same moment. @param {string} view @param {Params} [params] */
export function hrefOf(view, params = {}) {
  if (isReport && view !== "map") return null;
  return `#/${view}${queryOf({ ...params, at: "at" in params ? params.at : currentRoute().params.at })}`;
}

/** This view with some parameters changed. @param {Params} changes */
export function hrefWith(changes) {
  const { view, params } = currentRoute();
  return hrefOf(isReport ? "map" : view, { ...params, ...changes });
}

/** @param {string | null} href @param {boolean} [replaces] for steps too small for the back button */
export function go(href, replaces = false) {
  if (href && replaces) replaceAddress(href);
  else if (href) location.assign(href);
}

/** A switch's port 0 stands for the switch. @param {{guid: string, port?: Figure}} place */
export function hrefOfPlace({ guid, port }) {
  return port ? hrefOf("link", { port: `${guid}:${port}` }) : hrefOf("node", { node: guid });
}

/** Plain text where there is nowhere to go. @param {string | null} href @param {...Content} content */
export function anchor(href, ...content) {
  return h(href ? "a" : "span", { href }, content);
}
