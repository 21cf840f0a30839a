// The box that leads to any host, node or job.

import { Refusal, get } from "./api.js";
import { h, redraw, valueOf } from "./dom.js";
import { icon } from "./icons.js";
import { currentRoute, go, hrefOf, hrefOfPlace } from "./route.js";
import { counted } from "./words.js";

const SHOWN = 8;
const JOBS_SHOWN = 3;
const HINT = "Find a host, switch or job";

let typed = "";
let chosen = 0;
/** @type {{words: string, detail: string, href: string | null}[]} */
let options = [];
/** @type {Promise<unknown>} */
let pending = Promise.resolve();

/** @param {string} text */
async function lookUp(text) {
  if (text !== typed) return;
  const { at } = currentRoute().params;
  const found = await Promise.all([get("nodes", { filter: text, at }), get("jobs", { at })]).then(([{ nodes, total }, { jobs }]) => {
    const hosts = [...new Set(nodes.flatMap((node) => (node.host?.toLowerCase().includes(text.toLowerCase()) ? node.host : [])))];
    const ofHosts = hosts.map((host) => ({ words: host, detail: nodes.every((it) => it.host !== host || it.is_gone) ? "host · down" : "host", href: hrefOf("host", { host }) }));
    const ofNodes = nodes.filter((node) => !hosts.includes(node.host ?? "")).map((node) => (
      { words: node.label, detail: [node.kind, node.is_gone ? "down" : node.lid && `LID ${node.lid}`].filter(Boolean).join(" · "), href: hrefOfPlace(node) }));
    const ofJobs = jobs.filter((job) => job.id.startsWith(text) || job.name === text).slice(0, JOBS_SHOWN).map((job) => (
      { words: `${job.id} ${job.name ?? ""}`.trim(), detail: "job", href: hrefOf("job", { job: job.id }) }));
    const all = [...ofJobs, ...(nodes[0]?.host ? [...ofHosts, ...ofNodes] : [...ofNodes, ...ofHosts])].slice(0, SHOWN);
    if (total) all.push({ words: `Links of ${counted(total, "node")}`, detail: "", href: hrefOf("links", { filter: text }) });
    return all.length ? all : [{ words: "No node or job has that name", detail: "", href: null }];
  }, (error) => [{ words: error instanceof Refusal ? error.message : "The server does not answer", detail: "", href: null }]);
  if (text === typed) [options, chosen] = [found, 0];
  redraw();
}

/** @param {Event} event */
function oninput(event) {
  const text = (typed = valueOf(event).trim());
  if (text) pending = pending.then(() => lookUp(text));
  else close();
}

function close() {
  [typed, options] = ["", []];
  redraw();
}

/** @param {string | null | undefined} href */
function leave(href) {
  const input = /** @type {HTMLInputElement} */ (document.getElementById("search"));
  input.value = "";
  input.blur();
  go(href ?? null);
}

/** @param {KeyboardEvent} event */
async function onkeydown(event) {
  if (event.key === "Escape") leave(null);
  if (event.key === "Enter") await pending.then(() => options[chosen]?.href && leave(options[chosen].href));
  if (options.length && (event.key === "ArrowDown" || event.key === "ArrowUp")) {
    event.preventDefault();
    chosen = (chosen + (event.key === "ArrowDown" ? 1 : options.length - 1)) % options.length;
    redraw();
  }
}

export function searchBox() {
  const isOpen = options.length > 0;
  const input = h("input", {
    id: "search", type: "search", placeholder: HINT, autocomplete: "off", spellcheck: "false", role: "combobox", "aria-label": HINT,
    "aria-controls": "found", "aria-expanded": String(isOpen), "aria-activedescendant": isOpen && `found${chosen}`, oninput, onkeydown, onblur: close,
  });
  const items = options.map(({ words, detail, href }, at) => (
    h("li", { id: `found${at}`, role: "option", "aria-selected": String(at === chosen), onmousedown: () => leave(href) }, h("span", {}, words), h("small", {}, detail))));
  return h("div.search", {}, h("label.field", {}, icon("search"), input, h("kbd", {}, "/")), h("ul", { id: "found", role: "listbox", hidden: !isOpen }, items));
}
