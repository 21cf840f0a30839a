// A running fabwatch and a browser, for the tests, the pictures and the benchmark.

import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath, pathToFileURL } from "node:url";
import { chromium } from "playwright-core";

export const ROOT = fileURLToPath(new URL("../../..", import.meta.url));
const FABWATCH = resolve(process.env.FABWATCH ?? join(ROOT, "target/debug/fabwatch"));
/** Only for a run that has failed. */
const PATIENCE_MS = 90_000;

export const desk = mkdtempSync(join(tmpdir(), "fabwatch-page-"));
const children = new Set();
process.on("exit", () => {
  children.forEach((child) => child.kill("SIGKILL"));
  rmSync(desk, { recursive: true, force: true, maxRetries: 5 });
});
process.on("SIGTERM", () => process.exit(1));

export function write(name, text) {
  writeFileSync(join(desk, name), text);
  return join(desk, name);
}

/** `args` is `serve …` or `demo --web`. */
export async function start(args, address = "127.0.0.1:0") {
  const child = spawn(FABWATCH, [...args, "--listen", address], { cwd: desk, stdio: ["ignore", "ignore", "pipe"] });
  children.add(child);
  const log = [];
  const origin = await new Promise((found, fail) => {
    createInterface({ input: child.stderr }).on("line", (line) => {
      log.push(line);
      const bound = /listening.*address=(\S+)/.exec(line);
      if (bound) found(`http://${bound[1]}`);
    });
    child.on("error", fail).on("close", () => fail(new Error(log.join("\n"))));
  });
  const url = `${origin}${args.includes("--route-prefix") ? args[args.indexOf("--route-prefix") + 1] : ""}/`;
  return {
    url,
    /** The first answer of `route` that is `wanted`. */
    async until(route, wanted = () => true) {
      for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(100)) {
        const response = await fetch(`${url}api/v1/${route}`);
        const answer = await response.json();
        if (response.ok && wanted(answer)) return answer;
      }
      throw new Error(`waited in vain for ${route} to satisfy ${wanted}\n${log.slice(-20).join("\n")}`);
    },
    async stop() {
      if (children.delete(child) && child.kill()) await once(child, "exit");
    },
  };
}

/** Runs a command with `--format html`, and gives its status and the address of what it printed. */
export function report(name, args) {
  const run = spawnSync(FABWATCH, [...args, "--format", "html"], { cwd: desk, encoding: "utf8", maxBuffer: 1 << 26, timeout: PATIENCE_MS });
  if (!run.stdout) throw new Error(`${args.join(" ")}: ${run.error ?? run.stderr}`);
  return { status: run.status, url: pathToFileURL(write(name, run.stdout)).href };
}

export function launch() {
  const places = process.env.PATH.split(delimiter).map((directory) => join(directory, "chromium"));
  const executablePath = process.env.CHROMIUM ?? places.find(existsSync);
  if (!executablePath) throw new Error("install chromium, or name it in CHROMIUM");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}

/** A fresh page. `faults` collects console errors, and requests for anything outside `base`. */
export async function open(browser, base, options = {}) {
  const context = await browser.newContext({ viewport: { width: 1440, height: 900 }, timezoneId: "UTC", locale: "en-GB", ...options });
  const [page, faults] = [await context.newPage(), []];
  page.setDefaultTimeout(30_000);
  page.on("console", (message) => ["error", "warning"].includes(message.type()) && faults.push(message.text()));
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
  page.on("request", (request) => request.url().replace(/^blob:.*/, base).startsWith(base) || faults.push(`request for ${request.url()}`));
  return { page, faults };
}
