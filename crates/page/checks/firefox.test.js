// A walk through the main screens in Firefox. Playwright drives only its own build of that, so this
// uses Puppeteer, which speaks WebDriver BiDi to the system's.

import assert from "node:assert/strict";
import { test } from "node:test";
import puppeteer from "puppeteer-core";
import { start } from "./rig.js";

const SCREENS = [
  ["overview", ".finding"],
  ["map", "svg.map .cell"],
  ["links?sort=errors", "tbody .badge"],
  ["link?port=leaf003:7", ".chart .line"],
  ["node?node=leaf003", ".socket .badge"],
  ["hosts", ".rail-grid .rail-m"],
  ["host?host=gpu0007", ".finding"],
  ["jobs", "tbody .badge"],
  ["events", ".timeline .badge"],
];

test("each main screen is drawn in Firefox, with no error", async (context) => {
  const demo = await start(["demo", "--web", "--interval", "500ms"]);
  context.after(() => demo.stop());
  const browser = await puppeteer.launch({ browser: "firefox", executablePath: process.env.FIREFOX ?? "/usr/bin/firefox-esr" });
  context.after(() => browser.close());
  await demo.until("overview", ({ findings }) => ["bad_cable", "link_missing"].every((kind) => findings.some((it) => it.kind === kind)));
  const [page, faults] = [await browser.newPage(), []];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  await page.goto(demo.url);
  for (const [fragment, selector] of SCREENS) {
    await page.evaluate((hash) => (location.hash = hash), `#/${fragment}`);
    await page.waitForSelector(`main[data-view=${fragment.split("?")[0]}] ${selector}`);
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), fragment);
  }
  assert.deepEqual(faults, []);
});
