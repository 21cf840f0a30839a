// Elements as plain values, and their way into the document. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
/** Controls, and what would reorder the text around a name. */
const UNSAFE = /[^\P{Cc}\n]|[\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;

/** @type {WeakMap<Node, Props>} */
const applied = new WeakMap();
let paint = () => {};
/** After Back or Forward, a box shows what the address says, even if it has the focus. */
let isRetracing = false;

/** @param {string} text */
export function printable(text) {
  return text.replace(UNSAFE, (found) => `\\u{${found.charCodeAt(0).toString(16)}}`);
}

/**
 * @param {string} selector a tag, and its classes after dots
 * @param {Props} [props] attributes, `style`, and handlers such as `onclick`; a new `key` makes a new element
 * @param {...Content} content
 * @returns {Shape}
 */
export function h(selector, props = {}, ...content) {
  const [tag, ...classes] = selector.split(".");
  const all = [...classes, props.class].filter(Boolean).join(" ");
  return { tag, props: all ? { ...props, class: all } : props, children: flatten(content, []) };
}

/** @param {Content} content @param {(Shape | string)[]} list */
function flatten(content, list) {
  if (Array.isArray(content)) content.forEach((part) => flatten(part, list));
  else if (content || content === 0) list.push(typeof content === "object" ? content : printable(String(content)));
  return list;
}

/**
 * Changes only what differs, so that focus, selection and scrolling outlast an update.
 * @param {Element} parent @param {Content} content
 */
export function patch(parent, content) {
  patchChildren(parent, flatten(content, []));
}

/** @param {Element} parent @param {(Shape | string)[]} shapes */
function patchChildren(parent, shapes) {
  let old = parent.firstChild;
  for (const [place, shape] of shapes.entries()) {
    // An element with a key stays in the document, with its focus, when others come or go before it.
    const twin = typeof shape !== "string" && shape.props.key !== undefined && old && !fits(old, shape) ? later(old, shape) : null;
    if (old && twin) {
      removeBetween(old, twin);
      old = twin;
    } else if (old && !fits(old, shape) && applied.get(old)?.key !== undefined && shapes.slice(place).some((it) => old && fits(old, it))) {
      old = parent.insertBefore(create(parent, shape), old);
      if (typeof shape !== "string") applied.set(old, { key: shape.props.key });
    }
    const node = old && fits(old, shape) ? old : create(parent, shape);
    if (node !== old) {
      if (old) old.replaceWith(node);
      else parent.append(node);
    }
    if (typeof shape === "string") {
      if (node.nodeValue !== shape) node.nodeValue = shape;
    } else {
      patchChildren(/** @type {HTMLElement} */ (node), shape.children);
      setProps(/** @type {HTMLElement} */ (node), shape.props);
    }
    old = node.nextSibling;
  }
  removeBetween(old, null);
}

/** @param {ChildNode | null} first @param {ChildNode | null} end */
function removeBetween(first, end) {
  for (let node = first; node && node !== end;) {
    const next = node.nextSibling;
    node.remove();
    node = next;
  }
}

/** @param {ChildNode} node @param {Shape} shape */
function later(node, shape) {
  let next = node.nextSibling;
  while (next && !fits(next, shape)) next = next.nextSibling;
  return next;
}

/** @param {Node} node @param {Shape | string} shape */
function fits(node, shape) {
  if (typeof shape === "string") return node instanceof Text;
  const props = applied.get(node);
  return props && node instanceof Element && node.localName === shape.tag && props.key === shape.props.key;
}

/** @param {Element} parent @param {Shape | string} shape @returns {ChildNode} */
function create(parent, shape) {
  if (typeof shape === "string") return new Text(shape);
  const isSvg = shape.tag === "svg" || parent.namespaceURI === SVG;
  return isSvg ? document.createElementNS(SVG, shape.tag) : document.createElement(shape.tag);
}

/** @param {HTMLElement} element @param {Props} props */
function setProps(element, props) {
  const old = applied.get(element) ?? {};
  applied.set(element, props);
  for (const name in { ...old, ...props }) {
    const value = props[name];
    if (value === old[name] || name === "key") continue;
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), dispatch, { passive: false });
    } else if (name === "style") {
      for (const property of Object.keys(old.style ?? {})) element.style.removeProperty(property);
      for (const [property, text] of Object.entries(value ?? {})) element.style.setProperty(property, text);
    } else if (name === "value" && "value" in element && element.localName !== "option") {
      const isBeingTyped = element === document.activeElement && element.matches("[type=search], [type=datetime-local]") && !isRetracing;
      if (!isBeingTyped) element.value = value ?? "";
    } else if (value === null || value === undefined || value === false) {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, String(value));
    }
  }
}

/** @param {Event} event */
function dispatch(event) {
  const handler = applied.get(/** @type {Node} */ (event.currentTarget))?.[`on${event.type}`];
  if (typeof handler === "function") handler(/** @type {never} */ (event));
}

/** @param {Event} event of an input or a select */
export function valueOf(event) {
  return /** @type {HTMLInputElement} */ (event.target).value;
}

let lastReplaced = "";

/** Changes the address with no step for the back button, and leaves what is being typed alone. @param {string} href */
export function replaceAddress(href) {
  lastReplaced = new URL(href, location.href).href;
  location.replace(href);
}

/** Makes `draw` the whole page. @param {() => Content} draw */
export function mount(draw) {
  paint = () => patch(/** @type {Element} */ (document.getElementById("page")), draw());
  addEventListener("resize", redraw);
  addEventListener("input", () => (isRetracing = false), true);
  addEventListener("hashchange", ({ newURL }) => (isRetracing = newURL !== lastReplaced));
  redraw();
}

export function redraw() {
  paint();
}
