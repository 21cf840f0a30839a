// One tooltip for every element with `data-tip`, by pointer or by keyboard. Its first line is a heading.

import { h, patch } from "./dom.js";

const GAP = 14;

export function startTooltips() {
  const box = document.body.appendChild(document.createElement("div"));
  Object.assign(box, { id: "tip", hidden: true, role: "tooltip" });

  /** Where the pointer is while it shows one. @type {[number, number] | null} */
  let resting = null;

  /** @param {EventTarget | null} target @param {number} x @param {number} y */
  const show = (target, x, y) => {
    const text = target instanceof Element && target.closest("[data-tip]")?.getAttribute("data-tip");
    box.hidden = !text;
    resting = text ? [x, y] : null;
    if (!text) return;
    patch(box, text.split("\n").map((line) => h("div", {}, line)));
    const { width, height } = box.getBoundingClientRect();
    const left = x + GAP + width < innerWidth ? x + GAP : Math.max(0, x - GAP - width);
    const top = y + GAP + height < innerHeight ? y + GAP : Math.max(0, y - GAP - height);
    box.style.translate = `${left}px ${top}px`;
  };
  const hide = () => show(null, 0, 0);

  // A new sweep changes the words under a pointer that does not move.
  const renew = () => resting && show(document.querySelector(":focus-visible[data-tip]") ?? document.elementFromPoint(...resting), ...resting);
  new MutationObserver(renew).observe(document.body, { subtree: true, attributeFilter: ["data-tip"] });
  addEventListener("pointerup", (event) => void (event.pointerType === "touch" && show(event.target, event.clientX, event.clientY)));

  addEventListener("pointermove", (event) => show(event.buttons ? null : event.target, event.clientX, event.clientY));
  document.addEventListener("focusin", ({ target }) => {
    if (!(target instanceof Element) || !target.matches(":focus-visible")) return;
    const { right, bottom } = target.getBoundingClientRect();
    show(target, right - GAP, bottom - GAP / 2);
  });
  document.addEventListener("focusout", hide);
  document.documentElement.addEventListener("pointerleave", (event) => void (event.pointerType !== "touch" && hide()));
  addEventListener("keydown", (event) => void (event.key === "Escape" && hide()));
  addEventListener("hashchange", hide);
  addEventListener("wheel", hide);
}
