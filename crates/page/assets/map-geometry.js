// Where a map's blocks and cells go, for a given width and height. Tiers are rows, and pods are columns.

import { capitalized, shortened } from "./words.js";

/**
 * @typedef {{x: number, y: number, width: number, height: number}} Box
 * @typedef {Box & {label: string, isUpright: boolean, labelRoom: number, columns: number, cell: number}} Placed
 * @typedef {{width: number, height: number, blocks: Placed[], frames: (Box & {fold: number})[], rows: {tier: number, y: number}[]}} Geometry
 */

const LEFT = 40;
const RIGHT = 14;
const TOP = 26;
const BOTTOM = 30;
const PADDING = 3;
const LEAST_PITCH = 23;
const MOST_PITCH = 190;
const SHORT_RISE = 22;
const LEAST_RISE = 90;
const MOST_RISE = 340;
const LONGEST_LABEL = 26;
const FONT = "500 11px";

const ruler = /** @type {CanvasRenderingContext2D} */ (document.createElement("canvas").getContext("2d"));

/** @param {Fold} fold */
export function foldName({ kind, number }) {
  return `${capitalized(kind)} ${number}`;
}

/** @param {FabricMap} map @param {number[]} podTiers */
function labelsOf({ blocks, folds }, podTiers) {
  const namesakes = Map.groupBy(blocks, (block) => block.label);
  return new Map(blocks.map((block) => {
    if (block.missing) return [block, block.label];
    // Above the leaves, a fold's name will do, and a pod's frame has that.
    if (!block.guid && block.fold !== null && block.tier > 0) return [block, podTiers.includes(block.tier) ? "" : foldName(folds[block.fold])];
    // Switches that nobody has named differ only in their GUIDs.
    const isShared = block.guid !== null && namesakes.get(block.label)?.length !== 1;
    return [block, shortened(isShared ? `${block.label.split(" ")[0]} …${block.guid?.slice(-6)}` : block.label, LONGEST_LABEL)];
  }));
}

/**
 * The size that all blocks of a row share. Labels stand upright only if they must.
 * @param {Block[]} blocks @param {number} pitch @param {Map<Block, string>} labels
 */
function rowShape(blocks, pitch, labels) {
  const longest = Math.max(...blocks.map((block) => ruler.measureText(labels.get(block) ?? "").width));
  const cells = Math.max(...blocks.map((block) => block.cells.length));
  const isUpright = longest + 14 > pitch;
  const width = Math.min(pitch - 5, isUpright ? 44 : Math.max(longest + 20, cells > 6 ? 132 : 0));
  const room = width - 2 * PADDING;
  const columns = Math.max(1, Math.round(room / 14), Math.ceil(Math.sqrt((cells * room) / 190)));
  const [labelRoom, cell] = [isUpright ? longest + 14 : longest ? 26 : PADDING, room / columns];
  const heightOf = (/** @type {Block} */ block) => labelRoom + (block.cells.length ? Math.ceil(block.cells.length / columns) * cell + PADDING : 0);
  return { width, isUpright, labelRoom, columns, cell, heightOf, tallest: Math.max(...blocks.map(heightOf)) };
}

/** @param {FabricMap} map @param {number} roomWidth @param {number} roomHeight @returns {Geometry} */
export function layOut(map, roomWidth, roomHeight) {
  ruler.font = `${FONT} ${getComputedStyle(document.body).fontFamily}`;
  const all = map.blocks.map((block, at) => ({ block, at })).sort((a, b) => (a.block.after ?? a.at) - (b.block.after ?? b.at));
  const tiers = [...new Set(map.blocks.map((block) => block.tier))].sort((a, b) => b - a);
  const isInPod = (/** @type {Block} */ block) => block.fold !== null && map.folds[block.fold].kind === "pod";
  // A pod is a column only while every block of its tiers is in one.
  const podTiers = tiers.filter((tier) => map.blocks.every((block) => block.tier !== tier || isInPod(block)));
  const pods = [...Map.groupBy(all.filter(({ block }) => podTiers.includes(block.tier)), ({ block }) => block.fold ?? 0)];
  const widest = (/** @type {typeof all} */ items) => Math.max(1, ...tiers.map((tier) => items.filter((it) => it.block.tier === tier).length));
  const podSlots = pods.map(([, items]) => widest(items) + (widest(items) > 1 && pods.length > 1 ? 0.5 : 0));
  const podTotal = podSlots.reduce((a, b) => a + b, 0);
  const slots = Math.max(podTotal, widest(all));
  const span = slots * Math.min(MOST_PITCH, Math.max(LEAST_PITCH, (roomWidth - LEFT - RIGHT) / slots));
  const width = Math.max(roomWidth, span + LEFT + RIGHT);
  const left = LEFT + (width - LEFT - RIGHT - span) / 2;

  /** @type {number[]} */
  const centres = [];
  /** @type {Map<number, number>} */
  const pitches = new Map();
  /** @param {typeof all} items @param {number} from @param {number} room */
  const spread = (items, from, room) => {
    for (const [tier, row] of Map.groupBy(items, ({ block }) => block.tier)) {
      row.forEach(({ at }, place) => (centres[at] = from + (room * (place + 0.5)) / row.length));
      pitches.set(tier, Math.min(pitches.get(tier) ?? MOST_PITCH, room / row.length));
    }
  };
  spread(all.filter(({ block }) => !podTiers.includes(block.tier)), left, span);
  let x = left;
  const columns = pods.map(([fold, items], at) => {
    const [from, room] = [x, (span * podSlots[at]) / podTotal];
    const margin = podSlots[at] > 1 && pods.length > 1 ? room / podSlots[at] / 4 : 0;
    spread(items, from + margin, room - 2 * margin);
    x += room;
    return { fold, x: from + 1 + margin / 2, width: room - 2 - margin };
  });

  const labels = labelsOf(map, podTiers);
  const shapes = tiers.map((tier) => rowShape(map.blocks.filter((block) => block.tier === tier), pitches.get(tier) ?? MOST_PITCH, labels));
  // The two halves of a folded pod sit close together.
  const isShort = tiers.map((tier, row) => podTiers.includes(tier) && podTiers.includes(tiers[row - 1]) && podSlots.every((it) => it === 1));
  const rises = isShort.filter((short, row) => row > 0 && !short).length;
  const hasArcs = map.bundles.some(({ blocks }) => blocks.every((at) => map.blocks[at].tier === tiers[0]));
  let y = TOP + (hasArcs ? LEAST_RISE : 0);
  const fixed = y + BOTTOM + shapes.reduce((sum, shape, row) => sum + shape.tallest + (isShort[row] ? SHORT_RISE : 0), 0);
  const zoomedOut = Math.min(width / roomWidth, 1.5);
  const rise = Math.min(MOST_RISE * zoomedOut, Math.max(LEAST_RISE, (roomHeight * zoomedOut - fixed) / Math.max(1, rises)));
  const tops = shapes.map((shape, row) => {
    const top = y + (row === 0 ? 0 : isShort[row] ? SHORT_RISE : rise);
    y = top + shape.tallest;
    return top;
  });

  const blocks = map.blocks.map((block, at) => {
    const row = tiers.indexOf(block.tier);
    const { width: size, isUpright, labelRoom, columns: across, cell, heightOf } = shapes[row];
    const label = labels.get(block) ?? "";
    return { x: centres[at] - size / 2, y: tops[row], width: size, height: heightOf(block), label, isUpright, labelRoom, columns: across, cell };
  });
  const frameTop = tops[tiers.indexOf(podTiers[0])] - 4;
  return {
    width,
    height: y + BOTTOM,
    blocks,
    frames: columns.map((column) => ({ ...column, y: frameTop, height: y + 20 - frameTop })),
    rows: tiers.map((tier, row) => ({ tier, y: tops[row] + shapes[row].tallest / 2 })),
  };
}

/** @param {Placed} block @param {number} at @returns {Box} */
export function cellBox({ x, y, labelRoom, columns, cell }, at) {
  const gap = Math.min(2, cell / 7);
  const [column, row] = [at % columns, Math.floor(at / columns)];
  return { x: x + PADDING + column * cell + gap / 2, y: y + labelRoom + row * cell + gap / 2, width: cell - gap, height: cell - gap };
}

/** The line between two blocks, and a point on it for a badge. @param {Box} one @param {Box} other */
export function cable(one, other) {
  const [upper, lower] = one.y <= other.y ? [one, other] : [other, one];
  const [from, to] = [upper, lower].map((box) => Math.round(10 * (box.x + box.width / 2)) / 10);
  if (upper.y === lower.y) {
    const lift = Math.min(2 * LEAST_RISE, 30 + Math.abs(to - from) / 4);
    return { d: `M${from} ${upper.y}Q${(from + to) / 2} ${upper.y - lift} ${to} ${upper.y}`, x: (from + to) / 2, y: upper.y - lift / 2 };
  }
  const [top, middle] = [upper.y + upper.height, (upper.y + upper.height + lower.y) / 2];
  return { d: `M${from} ${top}L${to} ${lower.y}`, x: (from + to) / 2, y: middle };
}
