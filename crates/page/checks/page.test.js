// The page and the reports in Chromium, used as a person would. Every test also fails on a console
// error, and on a request that leaves the page's own address.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { after, before, test } from "node:test";
import { launch, open, report, start, write } from "./rig.js";

const HOSTILE = "<script>alert(1)</script><img src=x onerror=alert(2)>";
const FORMULA = '=HYPERLINK("x");@SUM(1)';
const SCENARIO = write("faults.toml", `fabric = "ib:72"
fault = [
  { kind = "errors", on = "leaf002:3", counter = "symbol_errors", per_second = 40 },
  { kind = "flow", on = "cn0000[2-5]", to = "cn00040" },
  { kind = "silent", on = "cn00060", to = "counters", at = "2s", for = "3s", every = "20s" },
  { kind = "describe", on = "cn00021", text = '${HOSTILE}' },
  { kind = "describe", on = "cn00022", text = '${FORMULA}' },
]`);
const JOBS = write("jobs.txt", "JOBID NAME USER NODELIST\n7 <b>fan-in</b> ops cn[00002-00005,00040]\n8 pair ops cn[00070-00071]\n");

let browser, server, first;

before(async () => {
  [browser, server] = await Promise.all([
    launch(),
    start(["serve", "--sim", SCENARIO, "--interval", "500ms", "--jobs", JOBS, "--history", "history", "--route-prefix", "/site/fabric"]),
  ]);
  first = (await server.until("status", (status) => status.time)).oldest;
  await server.until("overview", ({ findings }) => ["bad_cable", "congestion"].every((kind) => findings.some((it) => it.kind === kind)));
});

after(() => Promise.all([browser?.close(), server?.stop()]));

async function visit(base, fragment, steps, options) {
  const { page, faults } = await open(browser, base, options);
  try {
    await steps(page, await page.goto(base + fragment), faults);
  } finally {
    await page.context().close();
    assert.deepEqual(faults, []);
  }
}

const finding = (page, kind) => page.locator(`.finding[data-kind=${kind}]`);
const heading = (page, name) => page.getByRole("heading", { level: 1, name }).waitFor();
const tips = (page, selector) => page.locator(selector).evaluateAll((all) => all.map((it) => it.closest("[data-tip]").dataset.tip.split("\n")[0]));

async function download(page, name) {
  const [file] = await Promise.all([page.waitForEvent("download"), page.getByRole("button", { name: `Export ${name} as CSV` }).click()]);
  return readFileSync(await file.path(), "utf8");
}

test("the overview leads to the bad cable, and on to its switch", () => visit(server.url, "", async (page, response) => {
  assert.match(response.headers()["content-security-policy"], /^default-src 'none'; script-src 'self';/);
  await heading(page, "critical finding");
  assert.match(await finding(page, "bad_cable").innerText(), /leaf002 port 3[^]*Next\s+Reseat/);
  await finding(page, "bad_cable").getByRole("link", { name: "Open link" }).click();
  await heading(page, "leaf002:3");
  await page.getByRole("heading", { name: "Symbol errors a second" }).waitFor();
  await page.locator("td .bad", { hasText: "symbol_errors" }).waitFor();
  await page.locator(".end").getByRole("link", { name: "leaf002", exact: true }).click();
  await page.locator(".chassis").waitFor();
  assert.equal(await page.locator(".socket").count(), 36);
  assert.deepEqual(await page.locator(".socket:has(.critical) b").allInnerTexts(), ["3"]);
}));

test("a congestion finding lights its root and victims, and its address shows the same again", () => visit(server.url, "", async (page) => {
  await finding(page, "congestion").getByRole("link", { name: "Show on map" }).click();
  for (const step of [() => {}, () => page.reload()]) {
    await step();
    await page.locator(".cell.root").waitFor();
    assert.deepEqual(await tips(page, ".cell.root"), ["cn00040 mlx5_0"]);
    assert.deepEqual(await tips(page, ".cell.victim"), [2, 3, 4, 5].map((host) => `cn0000${host} mlx5_0`));
  }
  await page.locator(".cell.root").click();
  await heading(page, "cn00040");
}));

test("a job lights its links, and a search its hosts", () => visit(server.url, "#/jobs", async (page) => {
  await page.getByRole("link", { name: "7 <b>fan-in</b>" }).click();
  await heading(page, "Job 7");
  await finding(page, "congestion").waitFor();
  await page.locator(".episode", { hasText: "Congestion" }).first().waitFor();
  await page.getByRole("link", { name: "Show on map" }).first().click();
  await page.locator(".cell.chosen").first().waitFor();
  assert.equal(await page.locator(".cell.chosen").count(), 5);
  assert.deepEqual(new Set((await tips(page, ".cable.chosen")).map((tip) => /leaf\d+/.exec(tip)[0])), new Set(["leaf001", "leaf003"]));
  await page.getByRole("combobox", { name: "Light up a job" }).selectOption("");
  await page.getByText("links lit").waitFor({ state: "detached" });
  await page.getByRole("searchbox", { name: "Find on the map" }).fill("cn[00010-00012]");
  await page.getByText("3 links lit").waitFor();
}));

test("the map pans and zooms, and stays there while it updates", () => visit(server.url, "#/map", async (page) => {
  const leaf = page.locator(".block", { hasText: "leaf002" }).locator(".case");
  const whole = await leaf.boundingBox();
  await page.mouse.move(whole.x + 5, whole.y + 5);
  await page.mouse.wheel(0, -400);
  await page.locator("svg.map[data-zoomed]").waitFor();
  const near = await leaf.boundingBox();
  assert.ok(near.width > 1.5 * whole.width);
  await page.mouse.down();
  await page.mouse.move(whole.x + 105, whole.y + 5, { steps: 4 });
  await page.mouse.up();
  await page.locator(`main:not([data-time="${await page.locator("main").getAttribute("data-time")}"])`).waitFor();
  assert.equal(Math.round((await leaf.boundingBox()).x - near.x), 100);
}));

test("names are text on every view, and no formula in a spreadsheet", () => visit(server.url, "#/links?filter=leaf002", async (page) => {
  await page.getByText(HOSTILE).first().waitFor();
  const csv = await download(page, "links");
  assert.equal(csv.trimEnd().split("\r\n").length, 1 + 36);
  assert.ok(csv.includes(`,"'=HYPERLINK(""x"");'@SUM(1)",`), csv);
  for (const fragment of ["#/overview", "#/link?port=leaf002:3", "#/node?node=leaf002", "#/events", "#/worst"]) {
    await page.goto(server.url + fragment);
    await page.locator(`main[data-view=${/\w+/.exec(fragment)}]`).getByText(HOSTILE).first().waitFor();
    assert.equal(await page.locator("#page :is(script, img)").count(), 0);
  }
  await page.goto(`${server.url}#/map`);
  await page.locator(".cell.critical").hover();
  await page.locator("#tip").getByText(HOSTILE).first().waitFor();
}));

test("the time control moves every view, and a missed sweep is a gap", () => visit(server.url, `#/overview?at=${first}`, async (page) => {
  await heading(page, "No verdict yet");
  await page.getByRole("navigation", { name: "Views" }).getByRole("link", { name: "Map" }).click();
  await page.locator(`main[data-view=map][data-time="${first}"]`).waitFor();
  await page.getByRole("button", { name: "Next sweep" }).click();
  await page.locator(`main:not([data-time="${first}"])`).waitFor();
  await page.getByRole("button", { name: "Previous sweep" }).click();
  await page.locator(`main[data-time="${first}"]`).waitFor();
  await page.getByRole("button", { name: "Back to live" }).click();
  await page.locator(".cell.critical").waitFor();

  await server.until("link?port=cn00060", ({ a }) => /1,0.*1/.test(a.stall.map((it) => Number(it !== null))));
  await page.goto(`${server.url}#/link?port=cn00060`);
  const line = await page.locator(".card", { hasText: "Stall: time" }).locator(".series0 .line").getAttribute("d");
  assert.ok(line.match(/M/g).length >= 2, line);
}));

test("the keyboard alone reaches a link", () => visit(server.url, "", async (page) => {
  await heading(page, "critical finding");
  await page.keyboard.press("2");
  await page.locator("svg.map").waitFor();
  await page.keyboard.press("/");
  await page.keyboard.type("leaf002");
  await page.keyboard.press("Enter");
  await heading(page, "leaf002");
  for (let presses = 0; !(await page.locator(".socket:focus .critical").count()); presses++) {
    assert.ok(presses < 40);
    await page.keyboard.press("Tab");
  }
  await page.keyboard.press("Enter");
  await heading(page, "leaf002:3");
}));

test("no view is wider than a phone, and the theme can be changed", () => visit(server.url, "", async (page) => {
  for (const fragment of ["overview", "map", "links", "link?port=leaf002:3", "node?node=leaf002", "jobs", "events", "hosts", "host?host=cn00040", "job?job=7", "worst"]) {
    await page.goto(`${server.url}#/${fragment}`);
    await page.locator(`main[data-view=${fragment.split("?")[0]}]`).waitFor();
    assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= 360), fragment);
  }
  const red = () => page.evaluate(() => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)));
  assert.ok((await red()) < 50);
  await page.getByRole("button", { name: "Light or dark" }).click();
  await page.reload();
  assert.ok((await red()) > 200);
}, { viewport: { width: 360, height: 740 }, colorScheme: "dark" }));

test("it works behind a proxy that strips a prefix", async (context) => {
  const proxy = createServer((from, to) => {
    const onward = request(server.url + from.url.replace("/ops/a/", ""), { headers: from.headers }, (answer) => answer.pipe(to.writeHead(answer.statusCode, answer.headers)));
    onward.on("error", () => to.destroy()).end();
  });
  await once(proxy.listen(0, "127.0.0.1"), "listening");
  context.after(() => proxy.close().closeAllConnections());
  await visit(`http://127.0.0.1:${proxy.address().port}/ops/a/`, "", async (page) => {
    await finding(page, "bad_cable").getByRole("link", { name: "Open link" }).click();
    await heading(page, "leaf002:3");
  });
});

test("it says when the data is stale and when the server is gone, and recovers", async (context) => {
  const cut = write("cut.toml", 'fabric = "ib:36"\nfault = [{ kind = "link_down", on = "cn00001", at = "1500ms" }]');
  let own = await start(["serve", "--sim", cut, "--interval", "200ms"]);
  context.after(() => own.stop());
  await own.until("status", (status) => status.time);
  await visit(own.url, "", async (page, _, faults) => {
    await page.getByRole("alert").getByText("stale: the local port's link is down").waitFor();
    assert.deepEqual(faults, []);
    await own.stop();
    await page.getByRole("alert").getByText("The server does not answer").waitFor();
    own = await start(["serve", "--sim", "ib:36", "--interval", "200ms"], new URL(own.url).host);
    await heading(page, "No fault in what was checked");
    assert.equal(await page.locator(".notice").innerText(), "");
    // The browser logs each request that found no server.
    faults.splice(0, Infinity, ...faults.filter((fault) => !fault.includes("net::ERR_")));
  });
});

test("a GPU cluster shows what is missing, a host's rails, and a cable's lanes", async (context) => {
  const cluster = await start(["serve", "--interval", "500ms", "--history", "gpu-history", "--sim", write("gpu.toml", `fabric = "rail:96"
fault = [
  { kind = "link_down", on = "leaf012" }, { kind = "link_down", on = "gpu0005 mlx5_3" }, { kind = "link_down", on = "leaf020", at = "1s" },
  { kind = "module", on = "leaf001:3", rx_dbm = -9, lane = 1 }, { kind = "fan", on = "leaf001", index = 2 },
]`)]);
  context.after(() => cluster.stop());
  await cluster.until("overview", ({ findings }) => ["module_alarm", "fan_failed", "link_not_active"].every((kind) => findings.some((it) => it.kind === kind)));
  await visit(cluster.url, "#/hosts", async (page) => {
    await page.locator(".rail-grid .rail-m").first().waitFor();
    assert.deepEqual([await page.locator(".rail-grid .rail-m").count(), await page.locator(".rail-grid .rail-d").count()], [1 + 32, 32]);
    await page.locator(".rail-grid a:has(.rail-w)").click();
    await heading(page, "gpu0003");
    await finding(page, "module_alarm").getByRole("link", { name: "Open link" }).click();
    await page.locator(".card", { hasText: "Lanes of leaf001:3" }).locator(".bad", { hasText: "-9.0 dBm" }).waitFor();
    await page.getByRole("heading", { name: "Light received" }).waitFor();
    await page.goto(`${cluster.url}#/node?node=leaf001`);
    await page.getByText("yes, yes, no").waitFor();
    assert.equal(await page.locator(".socket").count(), 64);
    await page.goto(`${cluster.url}#/map`);
    await page.locator(".block.missing").waitFor();
    assert.ok((await tips(page, ".cell.down")).includes("gpu0005 mlx5_3 is missing"));
    await page.getByRole("combobox", { name: "Find a host" }).fill("leaf020");
    await page.getByRole("option", { name: "leaf020 switch · down" }).waitFor();
    await page.goto(`${cluster.url}#/events?filter=leaf020:7`);
    await page.locator(".events tbody tr").first().waitFor();
  });
});

test("a finding keeps the focus when one before it ends", async (context) => {
  const own = await start(["serve", "--interval", "300ms", "--hold", "1s", "--sim", write("ending.toml", `fabric = "ib:36"
fault = [{ kind = "errors", on = "leaf001:3", counter = "symbol_errors", per_second = 400, for = "6s" }, { kind = "degrade", on = "leaf002:3", width = 1 }]`)]);
  context.after(() => own.stop());
  await own.until("overview", ({ findings }) => findings.length === 2);
  await visit(own.url, "", async (page) => {
    await finding(page, "link_degraded").getByRole("link", { name: "Open link" }).focus();
    await finding(page, "bad_cable").waitFor({ state: "detached" });
    assert.equal(await finding(page, "link_degraded").locator(":focus").innerText(), "Open link");
  });
});

test("demo --web has findings and jobs", async (context) => {
  const demo = await start(["demo", "--web", "--interval", "500ms"]);
  context.after(() => demo.stop());
  await visit(demo.url, "", async (page) => {
    await demo.until("status", (status) => status.sweeps > 5);
    await finding(page, "bad_cable").getByText(/job 42\d\d/).first().waitFor();
    await finding(page, "congestion").getByText(/job 42\d\d/).first().waitFor();
  });
});

test("a report works from a file, with its scripts and without", async () => {
  const { status, url } = report("check.html", ["check", "--sim", SCENARIO, "--interval", "1s"]);
  assert.equal(status, 2);
  await visit(url, "", async (page) => {
    await finding(page, "bad_cable").getByText(HOSTILE).first().waitFor();
    await finding(page, "congestion").getByRole("link", { name: "Show on map" }).click();
    await page.locator(".cell.root").waitFor();
    assert.deepEqual(await tips(page, ".cell.root"), ["cn00040 mlx5_0"]);
  });
  await visit(url, "", async (page) => {
    await page.getByRole("heading", { name: "CRITICAL bad_cable" }).waitFor();
    await page.getByText(HOSTILE).first().waitFor();
  }, { javaScriptEnabled: false });
});

test("a report of a large fabric opens the pod at fault", async () => {
  const large = write("large.toml", 'fabric = "ib:1944"\nclock = "virtual"\nfault = [{ kind = "degrade", on = "cn00700", width = 1 }]');
  await visit(report("large.html", ["check", "--sim", large]).url, "", async (page) => {
    await page.locator(".folded .cell.warning").click();
    await page.locator(".where").getByText("Pod 3").waitFor();
    assert.deepEqual(await tips(page, ".block:not(.folded) .cell.warning"), ["cn00700 mlx5_0"]);
  });
});

test("reports are made of the history and of a probe too", async () => {
  await visit(report("past.html", ["check", "--history", "history"]).url, "", (page) => finding(page, "bad_cable").waitFor());
  await visit(report("probe.html", ["probe", "--local", "3", "--duration", "50ms", "--expect", "1Mb/s"]).url, "", async (page) => {
    await heading(page, "among 3 hosts");
    assert.equal(await page.locator(".heat g:not(.untested)").count(), 6);
    assert.equal(await page.locator(".rail tbody tr").count(), 3);
  });
});
