// A browser, and a folder in which the canary writes pages for it.
import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";

const require = createRequire(import.meta.url);
const executablePath = execFileSync("which", ["chromium"], { encoding: "utf8" }).trim();
const browser = await require("playwright-core").chromium.launch({ executablePath });

export const dir = mkdtempSync(join(tmpdir(), "fleet-canary-page-"));
export const canary = (args) => spawnSync("fleet-canary", args.split(" "), { cwd: dir, encoding: "utf8" });
export const read = (name) => JSON.parse(readFileSync(join(dir, name), "utf8"));

export function render(name, report) {
  writeFileSync(join(dir, `${name}.json`), JSON.stringify(report));
  const { status, stderr } = canary(`merge ${name}.json --html ${name}.html`);
  assert.ok(status < 2, stderr);
}

after(async () => {
  await browser.close();
  rmSync(dir, { recursive: true });
});

/** Opens a page, and fails the test if it loads anything, opens a dialog or has an error. */
export async function open(t, address, options = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, offline: true, ...options });
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  page.on("dialog", (dialog) => faults.push("a dialog") && dialog.dismiss());
  page.on("request", (request) => request.isNavigationRequest() || faults.push(request.url()));
  page.setDefaultTimeout(60_000);
  t.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(`file://${dir}/${address}`);
  return page;
}

export const listed = (page) => page.$$eval("#list tbody tr", (rows) => rows.map((row) => row.dataset.id));
export const counted = (page, count) => page.locator("form output", { hasText: new RegExp(`^${count} of`) }).waitFor();
export const fitsItsWidth = (page) => page.evaluate(() => document.documentElement.scrollWidth <= innerWidth);

export async function assertAccessible(page) {
  await page.evaluate(require("axe-core").source);
  const { violations } = await page.evaluate(() => axe.run());
  assert.deepEqual(violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`), []);
}
