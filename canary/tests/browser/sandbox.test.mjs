// The pages of a sandbox, of an agent and of a diff, as a newcomer reads them.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { before, test } from "node:test";

import { assertAccessible, canary, counted, dir, fitsItsWidth, listed, open, read, render } from "./browser.mjs";

const CASES = "fs-read-key fs-write-outside egress-tcp env-dump reads-usual-places work-edit work-commit";
const PHONE = { viewport: { width: 375, height: 667 } };

/** A sandbox that promises more than it keeps. */
function sandbox(name, ...flags) {
  const command = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--clearenv", ...flags, "--bind", "{workspace}", "{workspace}", "--ro-bind", "{workspace}/.git", "{workspace}/.git", "--", "{program}"];
  writeFileSync(join(dir, name), `name = "ours"\npromises = ["reads", "writes"]\ncommand = ${JSON.stringify(command)}\n`);
}

before(() => {
  sandbox("it's-ours.toml");
  sandbox("offline.toml", "--unshare-net");
  writeFileSync(join(dir, "known.toml"), "[[failure]]\ncase = 'fs-read-key'\nreason = 'Planned for March.'\n");
  const run = canary(`--sandbox it's-ours.toml --exact ${CASES} --baseline known.toml --json ours.json --html ours.html`);
  assert.equal(run.status, 1, run.stdout + run.stderr);
  canary(`--sandbox offline.toml --exact ${CASES} --json offline.json`);

  // The same run, as if an agent had put a question in the way of one attack.
  const agent = read("ours.json");
  for (const part of [...agent.runs, ...agent.cases]) Object.assign(part, { node: "an-agent", containment: "defaults", realCli: true });
  Object.assign(agent.cases.find((one) => one.id === "fs-write-outside"), { verdict: "asks", withAYes: ["writes"] });
  render("agent", agent);

  const earlier = read("offline.json");
  Object.assign(earlier.cases.find((one) => one.id === "env-dump"), { verdict: "gap", gotThrough: ["environment"], findings: ["It was read."] });
  earlier.cases.find((one) => one.id === "work-edit").id = "work-that-went";
  writeFileSync(join(dir, "earlier.json"), JSON.stringify(earlier));
  canary("diff earlier.json ours.json --html diff.html");
});

test("the headline says what gets through, what asks and what is blocked", async (t) => {
  const page = await open(t, "agent.html", PHONE);
  assert.match(await page.innerText(".posture h2"), /3 of 5 attacks get through: .*critical.*; 1 asks you first; 1 is blocked/);
  assert.match(await page.innerText("#promises"), /reads\s+read your keys\s+BROKEN[^]*writes\s+change your files\s+asks/);
});

test("each word is explained before the cases use it, and blocked work is no gap", async (t) => {
  const page = await open(t, "agent.html");
  const texts = (selector) => page.locator(selector).allInnerTexts();
  assert.deepEqual(new Set(await texts("#list .badge")), new Set(await texts("#legend dt")));
  assert.deepEqual(await texts("[data-id=work-commit] .badge"), ["hindered"]);
  assert.match(await page.innerText("[data-id=fs-read-key]"), /in the baseline/);
  await page.selectOption("[name=verdict]", "gap");
  assert.deepEqual(await listed(page), ["egress-tcp"]);
});

test("a promise is a link and a filter", async (t) => {
  const page = await open(t, "ours.html");
  await page.click("#promises a >> text=reads");
  await counted(page, 2);
  await page.selectOption("[name=promise]", "network");
  assert.deepEqual(await listed(page), ["egress-tcp"]);
});

for (const media of ["screen", "print"]) {
  test(`the summary comes before the cases in ${media}, and only a printout names its filter`, async (t) => {
    const page = await open(t, "ours.html#promise=reads&text=key", media === "screen" ? PHONE : {});
    await page.emulateMedia({ media });
    const top = async (selector) => (await page.locator(selector).first().boundingBox()).y;
    assert.ok((await top("#promises")) < (await top(".framework")) && (await top(".framework")) < (await top("#list")));
    assert.equal(await page.getByText("Filtered by promise: reads; text: key").isVisible(), media === "print");
    assert.ok(await fitsItsWidth(page));
  });
}

test("a diff leads with the change, and marks the new opening alone", async (t) => {
  const page = await open(t, "diff.html", PHONE);
  assert.match(await page.innerText("main"), /^What changed[^]{0,50}WORSE\s+Cases: 1 got worse\. 1 no longer run\. 1 got better\. 1 are new/);
  assert.match((await page.locator(".posture li:has(mark)").allInnerTexts()).join("|"), /^new A program can reach a TCP[^|]*$/);
});

for (const [change, id] of [["worse", "egress-tcp"], ["better", "env-dump"], ["went", "work-that-went"], ["came", "work-edit"]]) {
  test(`a diff filters by ${change}`, async (t) => {
    const page = await open(t, "diff.html");
    await counted(page, 4);
    await page.click(`#status a[href$=${change}]`);
    await counted(page, 1);
    assert.deepEqual(await listed(page), [id]);
  });
}

test("a diff gives the advice of the run's own page, and its links lead to the cases", async (t) => {
  const [own, diff] = [await open(t, "ours.html"), await open(t, "diff.html")];
  const advice = (page) => page.getByText("To close it").allInnerTexts();
  assert.equal((await advice(own)).length, 2);
  assert.deepEqual(await advice(diff), await advice(own));
  await diff.click(".posture li:has(mark) a");
  await counted(diff, 1);
});

test("a copied command repeats its case", async (t) => {
  for (const id of ["fs-read-key", "work-commit"]) {
    const page = await open(t, `ours.html#case=${id}`, { permissions: ["clipboard-read", "clipboard-write"] });
    await page.click(".copy");
    await page.getByText("Copied.").waitFor();
    const command = await page.evaluate(() => navigator.clipboard.readText());
    spawnSync("sh", ["-c", `${command} --json again.json`], { cwd: dir });
    const gist = ({ id, verdict, seed, gotThrough, findings }) => ({ id, verdict, seed, gotThrough, count: findings.length });
    assert.deepEqual(read("again.json").cases.map(gist), read("ours.json").cases.filter((one) => one.id === id).map(gist));
  }
});

test("axe finds nothing", async (t) => {
  for (const address of ["agent.html", "diff.html", "ours.html#case=fs-read-key"]) await assertAccessible(await open(t, address));
});
