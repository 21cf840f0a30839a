// The map with its controls and its legend, as the page and a report both show it.

import { h } from "./dom.js";
import { findingItem, findingName } from "./findings.js";
import { badge } from "./icons.js";
import { move } from "./map-camera.js";
import { drawMap } from "./map-drawing.js";
import { foldName } from "./map-geometry.js";
import { filterBox, iconButton } from "./parts.js";
import { currentRoute, hrefWith } from "./route.js";
import { LIFETIME, currentScale, key, scaleChoice, scaleKeys } from "./scales.js";
import { counted, shortened } from "./words.js";

const CHIPS = 30;
/** The heights of the rest of the window, of the row of findings, and of the finding that is lit. */
const [AROUND, CHIP_ROW, FINDING] = [225, 36, 150];
const [LEAST_WIDTH, LEAST_HEIGHT] = [240, 380];

/**
 * @param {FabricMap} map
 * @param {{isPage: boolean, canOpen?: (fold: number) => boolean, tools?: Content, problem?: string}} options
 */
export function mapPanel(map, { isPage, canOpen = () => true, tools, problem }) {
  const { params } = currentRoute();
  const isLifetime = map.blocks.some((block) => block.lifetime_errors !== undefined);
  const [scale, finding] = [isLifetime ? LIFETIME : currentScale(), map.findings.findIndex((it) => it.id === params.finding)];
  const lit = finding >= 0 ? map.findings[finding] : null;
  const hrefOfFold = (/** @type {number} */ fold) => (canOpen(fold) ? hrefWith({ open: map.folds[fold].guid }) : null);
  const isPhone = innerWidth <= 720;
  const margins = isPhone ? 22 : 50;
  const width = Math.max(LEAST_WIDTH, Math.min(document.documentElement.clientWidth, isPage ? Infinity : 1280) - margins);
  const height = isPhone ? 0.8 * width : Math.max(LEAST_HEIGHT, innerHeight - AROUND - (map.findings.length && CHIP_ROW) - (isPage && lit ? FINDING : 0));

  const chips = map.findings.map((it, place) => (place < CHIPS || place === finding) && it.ports.length > 0 && (
    h("a.chip", { href: hrefWith({ finding: place === finding ? null : it.id }), "aria-current": place === finding }, badge(it.severity), shortened(findingName(it), 48))));
  const isFolded = map.blocks.some((block) => !block.guid && !block.missing);
  const where = map.open === null
    ? isFolded && h("span.faint", {}, "Each square is a switch. Choose a block to open it.")
    : [h("a", { href: hrefWith({ open: null }) }, "Whole fabric"), " › ", h("strong", {}, foldName(map.folds[map.open]))];
  const news = problem ?? (params.finding && !lit ? "That finding is not open in this sweep." : map.chosen !== null && `${counted(map.chosen, "link")} lit`);
  return [
    h("section.card.map-panel", { class: `by-${scale.name}`, id: "map" },
      h("header", {}, h("div.tools", {}, isLifetime ? h("strong", {}, scale.title) : scaleChoice(), filterBox("Find on the map", params.filter), tools, h("span", { role: "status" }, news)), h("div.where", {}, where)),
      h("nav.chips", { "aria-label": "Findings to light up" }, chips),
      h("div.viewport", {},
        drawMap(map, { scale, finding, hrefOfFold, takesWheel: isPage, width, height }),
        h("div.zoom", {}, iconButton("plus", "Zoom in", () => move(1.6)), iconButton("minus", "Zoom out", () => move(1 / 1.6)), iconButton("fit", "Show all", () => move(0)))),
      h("footer.legend", {}, scaleKeys(scale),
        lit && key("root", lit.victims ? "root" : "at fault"),
        lit && lit.victims > 0 && key("victim", `${counted(lit.victims, "port")} held up`))),
    isPage && lit && h("section.card", {}, findingItem(lit, "map")),
  ];
}
