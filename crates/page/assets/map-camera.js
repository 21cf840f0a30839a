// Pan and zoom, by pointer, wheel, two fingers and keys. Moving it draws nothing anew.

const MOST_ZOOM = 24;
const LEAST_USEFUL_ZOOM = 1.5;
/** A press that moves further is a drag, and no click. */
const SLOP = 4;

let camera = { x: 0, y: 0, zoom: 1 };
let subject = "";
/** @type {Map<string, typeof camera>} */
const cameras = new Map();
let travel = 0;
/** @type {Map<number, DOMPoint>} */
const pointers = new Map();

function drawing() {
  return /** @type {SVGSVGElement} */ (document.querySelector("svg.map"));
}

/** @param {{clientX: number, clientY: number}} event */
function pointOf({ clientX, clientY }) {
  return new DOMPoint(clientX, clientY).matrixTransform(drawing().getScreenCTM()?.inverse());
}

/** Zooms about a point, or the middle, and then shifts. @param {number} factor @param {DOMPoint | null} [about] */
export function move(factor, about = null, right = 0, down = 0) {
  const { width, height } = drawing().viewBox.baseVal;
  const { x, y } = about ?? new DOMPoint(width / 2, height / 2);
  const zoom = Math.min(MOST_ZOOM, Math.max(1, camera.zoom * factor));
  const within = (/** @type {number} */ shift, /** @type {number} */ size) => Math.min(size / 2, Math.max(size / 2 - size * zoom, shift));
  const ratio = zoom / camera.zoom;
  camera = { zoom, x: within(x + (camera.x - x) * ratio + right, width), y: within(y + (camera.y - y) * ratio + down, height) };
  if (factor < 1 && zoom === 1) camera = { x: 0, y: 0, zoom };
  drawing().firstElementChild?.setAttribute("transform", transformOf());
  drawing().toggleAttribute("data-zoomed", zoom > 1);
}

/**
 * @typedef {object} Aim
 * @property {string} name of what is shown and lit; each has a camera of its own, which Back finds again
 * @property {{x: number, y: number, width: number, height: number}[]} boxes of what is lit
 * @property {{width: number, height: number}} size of the drawing
 * @property {number} shownWidth in pixels
 */

/** The whole map, unless what is lit would then be too small to see. @param {Aim} aim */
function firstCamera({ boxes, size, shownWidth }) {
  const [left, top] = [Math.min(...boxes.map((it) => it.x)), Math.min(...boxes.map((it) => it.y))];
  const [right, bottom] = [Math.max(...boxes.map((it) => it.x + it.width)), Math.max(...boxes.map((it) => it.y + it.height))];
  const zoom = Math.min(size.width / shownWidth, (0.8 * size.width) / (right - left), MOST_ZOOM);
  if (!boxes.length || zoom < LEAST_USEFUL_ZOOM) return { x: 0, y: 0, zoom: 1 };
  return { x: size.width / 2 - (zoom * (left + right)) / 2, y: size.height / 2 - (zoom * (top + bottom)) / 2, zoom };
}

/** @param {Aim} [aim] */
export function transformOf(aim) {
  if (aim && aim.name !== subject) {
    cameras.set(subject, camera);
    [subject, camera] = [aim.name, cameras.get(aim.name) ?? firstCamera(aim)];
  }
  return `translate(${camera.x} ${camera.y}) scale(${camera.zoom})`;
}

/** @param {PointerEvent} event */
function onpointermove(event) {
  const before = pointers.get(event.pointerId);
  if (!before || !event.buttons) return;
  const now = new DOMPoint(event.clientX, event.clientY);
  const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
  pointers.set(event.pointerId, now);
  travel += Math.hypot(now.x - before.x, now.y - before.y);
  if (travel < SLOP) return;
  drawing().setPointerCapture(event.pointerId);
  if (other) {
    const [old, reach] = [before, now].map((point) => Math.hypot(point.x - other.x, point.y - other.y) || 1);
    move(reach / old, pointOf({ clientX: other.x, clientY: other.y }));
  } else {
    const scale = drawing().getScreenCTM()?.a ?? 1;
    move(1, null, (now.x - before.x) / scale, (now.y - before.y) / scale);
  }
}

/** @param {KeyboardEvent} event */
function onkeydown(event) {
  /** @type {Record<string, [number, number, number] | undefined>} */
  const moves = {
    "+": [1.4, 0, 0], "=": [1.4, 0, 0], "-": [1 / 1.4, 0, 0], 0: [0, 0, 0],
    ArrowLeft: [1, 80, 0], ArrowRight: [1, -80, 0], ArrowUp: [1, 0, 80], ArrowDown: [1, 0, -80],
  };
  const step = moves[event.key];
  if (!step || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  move(step[0], null, step[1], step[2]);
}

/** Brings what the keyboard reached into view. @param {FocusEvent} event */
function onfocusin({ target }) {
  if (!(target instanceof SVGAElement) || !target.matches(":focus-visible")) return;
  const [box, frame] = [target.getBoundingClientRect(), drawing().getBoundingClientRect()];
  if (box.left >= frame.left && box.right <= frame.right && box.top >= frame.top && box.bottom <= frame.bottom) return;
  const [from, to] = [box, frame].map((it) => pointOf({ clientX: it.x + it.width / 2, clientY: it.y + it.height / 2 }));
  move(1, null, to.x - from.x, to.y - from.y);
}

/** @param {boolean} takesWheel if not, the wheel scrolls the page unless Ctrl is held @returns {Props} */
export function cameraHandlers(takesWheel) {
  const release = (/** @type {PointerEvent} */ event) => pointers.delete(event.pointerId);
  return {
    onpointerdown: (/** @type {PointerEvent} */ event) => {
      if (event.isPrimary) pointers.clear();
      travel = 0;
      pointers.set(event.pointerId, new DOMPoint(event.clientX, event.clientY));
    },
    onpointermove, onpointerup: release, onpointercancel: release, onkeydown, onfocusin,
    ondragstart: (/** @type {Event} */ event) => event.preventDefault(),
    onwheel: (/** @type {WheelEvent} */ event) => {
      if (!takesWheel && !event.ctrlKey) return;
      event.preventDefault();
      move(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), pointOf(event));
    },
  };
}
