// A map as SVG.

import { h } from "./dom.js";
import { badgeShape } from "./icons.js";
import { cameraHandlers, transformOf } from "./map-camera.js";
import { cable, cellBox, foldName, layOut } from "./map-geometry.js";
import { findingName } from "./findings.js";
import { currentRoute, hrefOfPlace } from "./route.js";
import { classOf, figuresInWords, levelOf } from "./scales.js";
import { counted } from "./words.js";

/**
 * @typedef {object} Look
 * @property {import("./scales.js").Scale} scale
 * @property {number} finding the place of the one that is lit, or -1
 * @property {(fold: number) => string | null} hrefOfFold
 * @property {boolean} takesWheel
 * @property {number} width
 * @property {number} height
 */

/** In the order in which they are painted. */
const ROLES = ["dim", "", "chosen", "victim", "root"];

/** @param {FabricMap} map @param {Look} look */
export function drawMap(map, look) {
  const geometry = layOut(map, look.width, look.height);
  const isLit = look.finding >= 0 || map.chosen !== null;

  /** @param {Mark} mark */
  const roleOf = (mark) => {
    if (mark.named_by.includes(look.finding)) return "root";
    if (mark.held_up_by.includes(look.finding)) return "victim";
    return mark.chosen ? "chosen" : isLit ? "dim" : "";
  };
  /** @param {Mark} mark */
  const classes = (mark) => `${mark.down && mark.down === mark.links ? "down" : classOf(levelOf(look.scale, mark))} ${roleOf(mark)}`;
  /** @param {Mark} mark */
  const severityOf = (mark) => {
    const place = look.finding >= 0 ? mark.named_by.find((it) => it === look.finding) : mark.named_by[0];
    return place === undefined || roleOf(mark) === "dim" ? null : map.findings[place].severity;
  };
  /** @param {string} title @param {string | false} detail @param {Mark} mark */
  const tip = (title, detail, mark) => [
    title.replaceAll("\n", " "), detail,
    mark.down < mark.links && `${mark.links > 1 ? "At most " : ""}${figuresInWords(mark)}`,
    mark.down > 0 && `${counted(mark.down, "link")} down or missing`,
    ...mark.named_by.slice(0, 3).map((place) => findingName(map.findings[place])),
    ...mark.held_up_by.slice(0, 1).map((place) => `Held up by: ${findingName(map.findings[place])}`),
  ].filter(Boolean).join("\n");
  /** @param {Mark} mark @param {number} x @param {number} y */
  const flag = (mark, x, y) => {
    const severity = severityOf(mark);
    return severity && badgeShape(severity, `translate(${x - 8} ${y - 8})`);
  };

  const weight = (/** @type {Mark} */ mark) => 10 * ROLES.indexOf(roleOf(mark)) + (mark.down || mark.named_by.length ? 5 : levelOf(look.scale, mark));
  const cables = map.bundles.map((bundle) => ({ bundle, weight: weight(bundle), ...cable(geometry.blocks[bundle.blocks[0]], geometry.blocks[bundle.blocks[1]]) }));
  const lines = cables.sort((a, b) => a.weight - b.weight).map(({ bundle, d }) => {
    const words = tip(bundle.blocks.map((at) => map.blocks[at].label).join(" ↔ "), bundle.links > 1 && counted(bundle.links, "link"), bundle);
    const href = hrefOfPlace(bundle);
    return h(href ? "a" : "g", { href, tabindex: href && -1, "data-tip": words }, h("path.cable", { d, class: `${classes(bundle)} ${severityOf(bundle) ?? ""}` }));
  });

  const blocks = map.blocks.map((block, at) => {
    const box = geometry.blocks[at];
    const { x, y, width, height } = box;
    const isFolded = !block.guid && !block.missing;
    const href = block.guid ? hrefOfPlace({ guid: block.guid }) : isFolded ? look.hrefOfFold(block.fold ?? 0) : null;
    const holds = [block.fold !== null && foldName(map.folds[block.fold]), isFolded && counted(block.cells.length, "switch"), block.hosts > 0 && counted(block.hosts, "host")];
    const [middle, centre] = [x + width / 2, y + box.labelRoom / 2];
    const label = h("text", { transform: `translate(${middle} ${centre})${box.isUpright ? "rotate(-90)" : ""}` }, box.label);
    const cells = block.cells.map((cell, place) => {
      const target = block.guid ? hrefOfPlace(cell) : href;
      const words = tip(cell.label, cell.port !== null && `on ${block.label} port ${cell.port}`, cell);
      return h(target ? "a" : "g", { href: target, tabindex: target && -1, "data-tip": words },
        h("rect.cell", { ...cellBox(box, place), rx: box.cell / 7, class: `${classes(cell)} ${severityOf(cell) ?? ""}` }));
    });
    const words = tip(block.label, holds.filter(Boolean).join(" · "), block);
    return h("g.block", { class: `${roleOf(block)} ${isFolded ? "folded" : ""} ${block.missing ? "missing" : ""}` },
      h(href ? "a" : "g", { href, "aria-label": words, "data-tip": words }, h("rect.case", { x, y, width, height, rx: 4 }), label),
      cells);
  });
  // A fault on a cable that is drawn has its badge there, and not on the blocks at its ends too.
  const onCables = new Set(map.bundles.flatMap((bundle) => bundle.named_by));
  const flags = map.blocks.map((block, at) => {
    const { x, y, width } = geometry.blocks[at];
    const isOwn = (/** @type {number} */ place) => block.missing || !onCables.has(place) || (block.guid && block.cells.some((it) => it.named_by.includes(place)));
    return flag({ ...block, named_by: block.named_by.filter(isOwn) }, x + width / 2, y - 5);
  });

  const frames = geometry.frames.map(({ fold, ...box }) => h("g.frame", {},
    h("rect", { ...box, rx: 6 }),
    h("text", { x: box.x + box.width / 2, y: box.y + box.height - 10 }, box.width > 34 ? foldName(map.folds[fold]) : map.folds[fold].number)));
  const names = geometry.rows.length > 1 && geometry.rows.map(({ tier, y }) => (
    h("text.tier", { transform: `translate(18 ${y})rotate(-90)` }, ["Leaf", "Spine", "Core"][tier] ?? `Tier ${tier + 1}`)));

  const lit = map.blocks.flatMap((block, at) => (["root", "chosen"].includes(roleOf(block)) ? geometry.blocks[at] : []));
  const aim = { name: `${map.open} ${map.findings[look.finding]?.id} ${currentRoute().params.filter}`, boxes: lit, size: geometry, shownWidth: look.width };
  const label = `Map of ${counted(map.blocks.length, "block")}. Arrow keys pan, plus and minus zoom, and 0 shows all.`;
  const density = map.bundles.length > 200 ? "dense" : "";
  const transform = transformOf(aim);
  return h("svg.map", { key: map.open, "data-zoomed": !transform.endsWith("scale(1)") && "", class: density, style: { height: `${look.height}px` }, viewBox: `0 0 ${geometry.width} ${geometry.height}`, tabindex: 0, role: "group", "aria-label": label, ...cameraHandlers(look.takesWheel) },
    h("g", { transform },
      h("g", {}, frames, names), h("g", { "aria-hidden": true }, lines), h("g", {}, blocks),
      h("g.flags", {}, flags, cables.map(({ bundle, x, y }) => !bundle.blocks.some((at) => map.blocks[at].missing) && flag(bundle, x, y)))));
}
