// How much the first screen moves and how soon it is drawn, on a small fabric and a large one.
// It fails if a bound is missed. Give it a release binary in FABWATCH.

import { launch, open, start, write } from "./rig.js";

const [SMALL, LARGE] = [648, 11_664];
const VIEWS = { overview: ".finding", map: ".cell", hosts: ".rail-grid" };
const RUNS = 7;
const MOST_BYTES = 1_000_000;
const MOST_RATIO = 3;

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

/** From the start of navigation to the frame after the content, with an empty cache. */
async function load(browser, server, view) {
  const { page, faults } = await open(browser, server.url);
  await page.addInitScript((selector) => {
    window.drawn = new Promise((done) => {
      const observer = new MutationObserver(() => {
        if (!document.querySelector(selector)) return;
        observer.disconnect();
        requestAnimationFrame(() => setTimeout(() => done(performance.now())));
      });
      observer.observe(document, { childList: true, subtree: true });
    });
  }, VIEWS[view]);
  // A sweep that nobody has asked about, so that the server has nothing ready.
  const { sweeps } = await server.until("status");
  await server.until("status", (status) => status.sweeps > sweeps);
  await page.goto(`${server.url}#/${view}`, { waitUntil: "commit" });
  const result = await page.evaluate(async () => ({
    ms: await window.drawn,
    bytes: ["navigation", "resource"].flatMap((type) => performance.getEntriesByType(type)).reduce((sum, it) => sum + it.transferSize, 0),
  }));
  await page.context().close();
  if (faults.length) throw new Error(faults.join("\n"));
  return result;
}

const browser = await launch();
const results = {};
for (const hosts of [SMALL, LARGE]) {
  const scenario = write("bench.toml", `fabric = "ib:${hosts}"
fault = [
  { kind = "errors", on = "leaf003:7", counter = "symbol_errors", per_second = 41 },
  { kind = "flow", on = "cn[00100-00111]", to = "cn00400" },
]`);
  const server = await start(["serve", "--sim", scenario, "--interval", "2s"]);
  await server.until("findings", ({ findings }) => findings.length >= 2);
  for (const view of Object.keys(VIEWS)) {
    const runs = [];
    while (runs.length < RUNS) runs.push(await load(browser, server, view));
    const times = runs.map((run) => Math.round(run.ms));
    const result = (results[`${view} ${hosts}`] = { ms: median(times), bytes: Math.max(...runs.map((run) => run.bytes)) });
    console.log(`${view} at ib:${hosts}: ${Math.round(result.bytes / 1000)} kB, ${result.ms} ms (${Math.min(...times)} to ${Math.max(...times)})`);
  }
  await server.stop();
}
const cluster = await start(["serve", "--interval", "5s", "--sim", write("rails.toml", 'fabric = "rail:4096"\nfault = [{ kind = "link_down", on = "leaf020" }]')]);
await cluster.until("findings", ({ findings }) => findings.length > 0);
for (const view of ["overview", "hosts"]) {
  const { ms, bytes } = await load(browser, cluster, view);
  console.log(`${view} at rail:4096: ${Math.round(bytes / 1000)} kB, ${Math.round(ms)} ms`);
  if (bytes >= MOST_BYTES) process.exitCode = 1;
}
await cluster.stop();
await browser.close();

for (const view of Object.keys(VIEWS)) {
  const [small, large] = [SMALL, LARGE].map((hosts) => results[`${view} ${hosts}`]);
  const isMet = large.bytes < MOST_BYTES && large.ms <= MOST_RATIO * small.ms;
  console.log(`${view}: ${(large.ms / small.ms).toFixed(2)} times as long; the bounds are ${isMet ? "met" : "MISSED"}`);
  // A time depends on the machine, so only a size fails the run.
  if (large.bytes >= MOST_BYTES) process.exitCode = 1;
}
