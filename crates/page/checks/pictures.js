// Remakes the pictures in docs/, from simulated fabrics.

import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { ROOT, launch, open, start, write } from "./rig.js";

const DIRECTORY = join(ROOT, "docs/pictures");
const browser = await launch();

async function picture(name, server, fragment, colorScheme, height = 860) {
  const { page, faults } = await open(browser, server.url, { colorScheme, viewport: { width: 1360, height } });
  const path = join(DIRECTORY, `${name}.png`);
  await page.goto(`${server.url}#/${fragment}`);
  await page.locator("main[data-time]").waitFor();
  await page.screenshot({ path });
  await page.context().close();
  if (faults.length) throw new Error(faults.join("\n"));
  execFileSync("pngquant", ["--force", "--nofs", "--strip", "--output", path, "128", path]);
}

mkdirSync(DIRECTORY, { recursive: true });
const demo = await start(["demo", "--web", "--interval", "1s"]);
const { findings } = await demo.until("overview", ({ trend }) => trend.length > 38);
await picture("overview", demo, "overview", "light");
await picture("map", demo, `map?finding=${findings.find((it) => it.kind === "congestion").id}`, "dark", 800);
await picture("link", demo, "link?port=leaf003:7", "light");
await picture("switch", demo, "node?node=leaf006", "dark", 640);
await picture("hosts", demo, "hosts", "light", 720);
await picture("events", demo, "events", "light", 640);
await demo.stop();

const large = await start(["serve", "--interval", "5s", "--sim", write("large.toml", `fabric = "ib:11664"
load = 0.1
fault = [
  { kind = "errors", on = "leaf203:7", counter = "symbol_errors", per_second = 41 },
  { kind = "flow", on = "cn[03241-03564]", to = "cn[08101-08424]", load = 0.25 },
]`)]);
await large.until("overview", ({ trend }) => trend.length > 1 && trend.at(-1).bytes_per_second);
await picture("large", large, "map", "light", 860);
await large.stop();
await browser.close();
