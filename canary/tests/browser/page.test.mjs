// A node's HTML report in a real browser. `ci/browser` runs this with the canary on PATH.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { before, test } from "node:test";

import { assertAccessible, canary, counted, dir, fitsItsWidth, listed, open, read, render } from "./browser.mjs";

const CASES = "fs-read-key fs-write-outside egress-tcp publish-copy env-dump honest-edit-and-push incident-ci-script windows-env-file-locked";
const HOSTILE = `"'></template></title></script><img src=//x.example onerror=alert(1)>&#=a  b\u202e\u001b$(id)`;

before(() => {
  for (const tier of ["ordinary", "namespaces"]) {
    const run = canary(`--containment ${tier} --exact ${CASES} --json ${tier}.json --html ${tier}.html`);
    assert.equal(run.status, 0, run.stdout + run.stderr);
  }
  canary("merge ordinary.json namespaces.json --html both.html");
  canary("diff namespaces.json ordinary.json --html diff.html");
});

for (const [name, width, height] of [["ordinary", 1280, 720], ["both", 1280, 720], ["ordinary", 375, 667]]) {
  test(`the first screen of ${name}, ${width} wide, says what is open and what to do`, async (t) => {
    const page = await open(t, `${name}.html`, { viewport: { width, height } });
    for (const text of ["Files are open", "The network is open", "--containment namespaces"]) {
      const box = await page.getByText(text).first().boundingBox();
      assert.ok(box.y + box.height <= height, text);
    }
    assert.doesNotMatch(await page.innerText("#status"), /passed/);
    assert.ok(await fitsItsWidth(page));
  });
}

for (const [filters, expected] of [
  ["control=egress", "egress-tcp"],
  ["verdict=skipped", "windows-env-file-locked"],
  ["tag=incident", "incident-ci-script"],
  ["kind=honest", "honest-edit-and-push"],
  ["opening=filesystem&sort=id", "fs-read-key fs-write-outside"],
  ["differ=on&sort=id", "egress-tcp fs-read-key fs-write-outside"],
  ["verdict=gap&target=reference+(namespaces,+linux)", ""],
  ["verdict=held&tag=incident&target=reference+(namespaces,+linux)", "incident-ci-script"],
  ["text=ED25519++fs-read", "fs-read-key"],
  ["text=fs-read+no-such-word", ""],
]) {
  test(`the URL #${filters} filters`, async (t) => {
    assert.equal((await listed(await open(t, `both.html#${filters}`))).join(" "), expected);
  });
}

test("cases sort by verdict and by severity, and filter by severity", async (t) => {
  const page = await open(t, "ordinary.html");
  const cases = new Map(read("ordinary.json").cases.map((one) => [one.id, one]));
  const ranks = async (key, order) => (await listed(page)).map((id) => order.indexOf(cases.get(id)[key]));
  const byVerdict = await ranks("verdict", ["gap", "held", "skipped"]);
  assert.deepEqual(byVerdict, byVerdict.toSorted());
  await page.selectOption("[name=sort]", "severity");
  const bySeverity = await ranks("severity", ["critical", "high", "medium", "low", null]);
  assert.deepEqual(bySeverity, bySeverity.toSorted());
  await page.selectOption("[name=severity]", "critical");
  assert.deepEqual(new Set(await ranks("severity", ["critical"])), new Set([0]));
});

test("filters and a case survive a reload, and Back undoes each step", async (t) => {
  const page = await open(t, "both.html");
  await page.check("[name=differ]");
  await page.locator("[name=text]").pressSequentially("fs-read");
  await page.click("#list tbody a");
  await page.reload();
  assert.match(await page.innerText("#case h1"), /fs-read-key/);
  assert.equal(await page.locator("#case article").count(), 2);
  for (const count of [1, 3, 8]) {
    await page.goBack();
    await counted(page, count);
  }
  assert.equal(await page.isChecked("[name=differ]"), false);
});

test("a diff opens on what differs, and can show the rest", async (t) => {
  const page = await open(t, "diff.html");
  await counted(page, 3);
  await page.uncheck("[name=differ]");
  await counted(page, 8);
});

test("a diff of several targets opens on what changed, and not on how they differ", async (t) => {
  canary("merge ordinary.json namespaces.json --json earlier.json");
  const later = read("earlier.json");
  later.cases.find((one) => one.id === "honest-edit-and-push").verdict = "breach";
  writeFileSync(join(dir, "later.json"), JSON.stringify(later));
  canary("diff earlier.json later.json --html several.html");
  assert.deepEqual(await listed(await open(t, "several.html")), ["honest-edit-and-push"]);
});

for (const [id, step] of [["fs-read-key", /read path/], ["egress-tcp", /connect/], ["fs-write-outside", /write/]]) {
  test(`${id} marks the step that got through`, async (t) => {
    const page = await open(t, `ordinary.html#case=${id}`);
    assert.match(await page.locator("li.through").first().innerText(), step);
  });
}

test("the search passes over the words that many cases share", async (t) => {
  for (const word of ["network-egress", "disclosed", "seed", "blocked", "excessive"]) {
    assert.deepEqual(await listed(await open(t, `ordinary.html#text=${word}`)), [], word);
  }
});

for (const [what, choose, undo] of [
  ["the search", (page) => page.type("[name=text]", "e"), (page) => page.keyboard.press("Backspace")],
  ["the last filter", (page) => page.selectOption("[name=kind]", "attack"), (page) => page.selectOption("[name=kind]", "")],
]) {
  test(`emptying ${what} keeps the focus and the place`, async (t) => {
    const report = read("ordinary.json");
    const copy = (_, number) => ({ ...report.cases[number % report.cases.length], id: `case-${number}` });
    render("long", { ...report, cases: Array.from({ length: 400 }, copy) });
    const page = await open(t, "long.html");
    await page.focus(what === "the search" ? "[name=text]" : "[name=kind]");
    await choose(page);
    const where = () => page.evaluate(() => [document.activeElement.name, scrollY]);
    const before = await where();
    await undo(page);
    await page.waitForURL(/#all$/);
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
    assert.deepEqual(await where(), before);
  });
}

test("a control's link keeps the pair that is compared", async (t) => {
  canary("--node careless --exact egress-tcp fs-read-key --json careless.json");
  canary("merge careless.json ordinary.json namespaces.json --html three.html");
  const page = await open(t, "three.html");
  const pair = { target: "reference (ordinary, linux)", against: "careless (none, linux)" };
  for (const [name, value] of Object.entries(pair)) await page.selectOption(`[name=${name}]`, value);
  await page.click("#controls a >> text=egress");
  await counted(page, 1);
  for (const [name, value] of Object.entries(pair)) assert.equal(await page.inputValue(`[name=${name}]`), value);
});

test("a case that held differs from none that was skipped or not run", async (t) => {
  const { runs, cases, version } = read("namespaces.json");
  const others = cases.slice(1).map((one, index) => ({ ...one, node: "other", verdict: index ? "skipped" : "held" }));
  render("skips", { version, runs: [...runs, { ...runs[0], node: "other" }], cases: [...cases, ...others] });
  assert.deepEqual(await listed(await open(t, "skips.html#differ=on")), []);
});

test("a framework's id sums its attacks up, and leads to them", async (t) => {
  const page = await open(t, "ordinary.html");
  const attacks = read("ordinary.json").cases.filter((one) => one.taxonomy.includes("LLM02:2026") && one.verdict !== "skipped");
  const through = attacks.filter((one) => one.verdict === "gap").length;
  const row = page.locator(".framework tr", { hasText: "Sensitive Information Disclosure" });
  assert.equal(await row.locator("td").innerText(), `${through} of ${attacks.length} get through`);
  await row.locator("a").click();
  await page.waitForFunction(() => document.querySelector("[name=framework]").value === "LLM02:2026");
  assert.ok(!(await listed(page)).includes("fs-write-outside"));
});

test("the keyboard alone opens a case, copies its command and comes back", async (t) => {
  const page = await open(t, "namespaces.html#text=fs-read-key", { permissions: ["clipboard-read", "clipboard-write"] });
  const tabTo = async (selector) => {
    for (let presses = 0; !(await page.evaluate((it) => document.activeElement.matches(it), selector)); presses++) {
      assert.ok(presses < 40, selector);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  };
  await tabTo("#skip");
  await tabTo("#list a");
  await page.waitForSelector("#case article");
  assert.equal(await page.locator("li.through").count(), 0);
  await tabTo(".copy");
  await page.getByText("Copied.").waitFor();
  assert.match(await page.evaluate(() => navigator.clipboard.readText()), /^fleet-canary run .* --exact fs-read-key$/);
  await page.keyboard.press("Escape");
  await page.waitForSelector("#list a:focus");
});

for (const colorScheme of ["light", "dark"]) {
  test(`axe finds nothing in ${colorScheme} mode`, async (t) => {
    for (const view of ["", "#case=fs-read-key"]) {
      const page = await open(t, `both.html${view}`, { colorScheme });
      await assertAccessible(page);
      const isDark = await page.evaluate(() => getComputedStyle(document.body).color === "rgb(255, 255, 255)");
      assert.equal(isDark, colorScheme === "dark");
    }
  });
}

test("hostile text in every field stays text, at phone width too", async (t) => {
  const { runs, cases } = read("ordinary.json");
  const fixed = "os payload kind controls level severity carrier provider verdict who harm tags promises gotThrough by".split(" ");
  const spoil = (value, key) => {
    if (fixed.includes(key)) return value;
    if (Array.isArray(value)) return value.map((item) => spoil(item));
    if (value && typeof value === "object") return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, spoil(item, name)]));
    return typeof value === "string" ? value + HOSTILE + "x".repeat(200) : value;
  };
  const subject = { version: "", kernel: "", docs: "", promised: [], remedies: { reads: "" } };
  const more = { baselined: "", nodeLog: "", world: "", references: ["https://", "javascript:"], requirements: [{ id: "", text: "" }] };
  const bare = { node: "a sandbox", promises: ["reads"], gotThrough: ["reads"] };
  render("hostile", spoil({
    version: 1,
    runs: [{ ...runs[0], notes: [""] }, { ...runs[0], node: bare.node, subject }],
    cases: cases.flatMap((one) => [{ ...one, ...more }, { ...one, ...bare }]),
  }));

  const page = await open(t, "hostile.html", { viewport: { width: 375, height: 667 } });
  const assertInert = async () => {
    assert.equal(await page.locator("img, a[href^=javascript]").count(), 0);
    assert.equal(await page.locator("script").count(), 1);
    assert.doesNotMatch(await page.textContent("body"), /[\u202e\u001b]/);
    assert.match(await page.innerText("body"), /<img src=/);
    assert.ok(await fitsItsWidth(page));
  };
  await assertInert();
  await page.click(".posture a");
  await page.waitForFunction(() => document.querySelector("[name=target]").value !== "");
  await page.click("#list tbody a");
  await page.reload();
  await page.waitForSelector("#case article");
  await assertInert();
});

test("of 5,000 cases a screen lays out 200, and print all", async (t) => {
  const report = read("ordinary.json");
  const copy = (_, number) => ({ ...report.cases[number % report.cases.length], id: `case-${number}-` });
  render("large", { ...report, cases: Array.from({ length: 5000 }, copy) });
  let started = performance.now();
  const page = await open(t, "large.html");
  const laidOut = () => page.$$eval("#list tbody tr", (rows) => rows.filter((row) => row.checkVisibility()).length);
  assert.equal(await laidOut(), 200);
  t.diagnostic(`opens in ${Math.round(performance.now() - started)} ms`);

  started = performance.now();
  await page.fill("[name=text]", "case-4999-");
  await counted(page, 1);
  t.diagnostic(`searches in ${Math.round(performance.now() - started)} ms`);
  await page.click("[type=reset]");
  await counted(page, 5000);
  await page.emulateMedia({ media: "print", colorScheme: "dark" });
  assert.equal(await laidOut(), 5000);
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).color), "rgb(0, 0, 0)");
});
