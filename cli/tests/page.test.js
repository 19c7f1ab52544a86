// The fleet's page in headless Chromium. It needs the built binary, and `chromium` on the PATH or in
// $CHROMIUM. With $SCREENSHOTS set to a folder, it leaves pictures there.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

const binary = resolve(process.env.CREATURA ?? join(process.env.CARGO_TARGET_DIR ?? "target", "debug/creatura"));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
});
after(() => browser.close());

/** A home and a checkout. It joins `owner`, or else founds a fleet. */
function machine(t, name, owner, branch = "main") {
  const folder = mkdtempSync(join(tmpdir(), "page-"));
  const options = { cwd: join(folder, "shop"), env: { HOME: folder, PATH: "/usr/bin:/bin" }, encoding: "utf8", stdio: "pipe" };
  mkdirSync(options.cwd);
  const shell = (script) => execFileSync("sh", ["-ec", script], options);
  shell(`git init -q -b ${branch}; git remote add origin git@example.org:acme/shop`);
  const run = (...words) => JSON.parse(execFileSync(binary, ["--json", ...words], options));
  const hook = (cell, session, event, fields) =>
    execFileSync(binary, ["cell", "--as", cell, "hook", "--tool", "generic"], { ...options, input: JSON.stringify({ event, session, ...fields }) });
  const write = (lines) => execFileSync(binary, ["cell", "write"], { ...options, input: lines.map((it) => JSON.stringify(it)).join("\n") });
  if (owner) run("cell", "join", owner.run("cell", "invite", "--local").ticket, "--name", name);
  t.after(() => (run("work", "stop"), run("down"), rmSync(folder, { recursive: true })));
  run("up", "--detach", "--name", name, "--page", "0");
  return { run, shell, hook, write, folder, url: run("page").link };
}

async function open(t, url, options) {
  const page = await browser.newPage({ viewport: { width: 1180, height: 760 }, ...options });
  const faults = [];
  page.on("pageerror", (it) => faults.push(it));
  page.on("request", (it) => new URL(it.url()).origin === new URL(url).origin || faults.push(it.url()));
  await page.goto(url);
  t.after(() => page.close().then(() => assert.deepEqual(faults, [])));
  return page;
}

const shows = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const rows = (page) => page.locator("#claims > ul > li");
const picture = (page, name) => process.env.SCREENSHOTS && page.screenshot({ fullPage: name === "page", path: join(process.env.SCREENSHOTS, `${name}.png`) });

test("it follows two machines' sessions live, from an empty state that says what to do", async (t) => {
  const laptop = machine(t, "laptop");
  const page = await open(t, laptop.url);
  await shows(page, "#claims .empty", "creatura cell install-hooks");
  await picture(page, "empty");

  const desk = machine(t, "desk", laptop, "checkout-tax");
  laptop.hook("claude-code", "5d1c0a42", "edit", { files: ["src/auth/login.rs", "src/auth/token.rs"] });
  laptop.hook("claude-code", "5d1c0a42", "turn");
  desk.hook("codex", "01a2b342", "edit", { files: ["src/cart/tax.rs"] });
  const holder = ["cell", "--as", "claude-code", "--session", "5d1c0a42"];
  laptop.run(...holder, "claim", "issue-42", "--goal", "fix the login bug");
  laptop.run("task", "add", "Move the images to the new bucket", "--key", "issue-57", "-p", "1");
  laptop.run("task", "add", "Delete the old bucket", "--key", "issue-58", "--after", "issue-57");
  desk.run("task", "add", "Retry the flaky tax test", "--key", "flaky-tax", "--label", "ci");
  desk.run("cell", "--as", "codex", "warn", "deploy.sh", "--evidence", "exits 0, but staging still serves 1.1");
  await shows(page, "#claims li", /codex on desk.*on branch checkout-tax.*src\/cart\/tax.rs/);
  await shows(page, "#tasks li", "issue-57");
  await shows(page, "#warnings li", "staging still serves");
  await shows(page, "#vessels li", /deskconnectedheard \d+ s ago/);
  await shows(page, "#vessels li", /laptopthis machinewitness/);
  await shows(page, "#witnesses", "laptop (picked automatically): 1 of 1 answering");
  assert.equal(await rows(page).count(), 3);

  await rows(page).filter({ hasText: "issue-42" }).locator("summary").click();
  await shows(page, "ol li", "claim");
  laptop.run(...holder, "progress", "issue-42", "the token expires an hour early");
  await shows(page, "ol li", "an hour early");
  await page.locator(".unconfirmed").first().waitFor({ state: "detached" });
  await picture(page, "page");

  await page.selectOption("[name=vessel]", { label: "desk" });
  assert.equal(await rows(page).count(), 1);
  await page.selectOption("[name=vessel]", "");
  await page.fill("[name=text]", "TOKEN.rs");
  assert.match(await rows(page).textContent(), /claude-code on laptop/);
  await page.fill("[name=text]", "issue-42");
  laptop.run(...holder, "release", "issue-42", "--evidence", "PR 57");
  await shows(page, "#claims .head", /issue-42done/);
  await page.click("#claims summary");
  await shows(page, "#claims li", "Nothing matches");
  await page.check("[name=all]");
  await shows(page, "#claims li", /done.*PR 57/);

  const theirs = await open(t, desk.url);
  laptop.run("down");
  await shows(page, "#link", "creatura up");
  await shows(theirs, "#trouble li", /no majority.*0 of 1 answering/);
});

test("it shows conflicts, forks and revocations, with ledger text as text, on a phone in the dark", async (t) => {
  const laptop = machine(t, "laptop");
  const [desk, lost] = ["desk", "lost"].map((name) => machine(t, name, laptop));
  const markup = `<img src=x onerror="document.title='run'">${"wide".repeat(40)}`;
  lost.run("down");
  laptop.run("cell", "revoke", "lost", "--reason", markup, "--yes");
  desk.run("down");
  laptop.run("down");
  const copy = join(desk.folder, "copy");
  cpSync(join(desk.folder, ".creatura"), copy, { recursive: true });
  laptop.run("cell", "claim", markup, "--goal", markup);
  desk.run("cell", "claim", markup, "--offline");
  desk.run("--home", copy, "cell", "warn", markup, "--evidence", markup);
  laptop.run("up", "--detach");
  desk.run("--home", copy, "cell", "sync");
  desk.run("cell", "sync");

  const page = await open(t, laptop.run("page").link, { viewport: { width: 360, height: 900 }, colorScheme: "dark" });
  for (const words of [/conflict.*also claimed <img/, /fork.*shell on desk/, /revoked lost: <img/]) await shows(page, "#trouble li", words);
  await page.click("summary");
  await shows(page, "ol li", "<img");
  await shows(page, "#warnings li", "<img");
  assert.deepEqual([await page.locator("img").count(), await page.title()], [0, "Creatura"]);
  const [width, paper] = await page.evaluate(() => [document.documentElement.scrollWidth, getComputedStyle(document.body).backgroundColor]);
  assert.deepEqual([width, paper], [360, "rgb(20, 23, 27)"]);
  await picture(page, "phone");
});

test("it shows tasks by state, as a graph and with their history, live, on a phone too", async (t) => {
  const laptop = machine(t, "laptop");
  const desk = machine(t, "desk", laptop);
  const page = await open(t, laptop.url);
  await shows(page, "#tasks .empty", "creatura task add");
  const markup = `<img src=x onerror="document.title='run'">${"wide".repeat(40)}`;
  for (const [key, ...flags] of [["schema", "--body", markup, "--label", markup], ["parser", "--after", "schema"], ["release", "--after", "parser"], ["notes", "--parent", "release"]]) {
    laptop.run("task", "add", `Write the ${key}`, "--key", key, ...flags);
  }
  desk.run("task", "add", markup, "--key", "idea");
  await shows(page, "#states .proposed li", /idea.*is proposed by shell on desk/);
  await shows(page, "#states .blocked li", /parser.*waits for schema/);
  await shows(page, "#states .blocked h3", "blocked 3");

  await page.click("#states .ready button");
  await shows(page, "#task", /Details<img.*Blocksparser blocked/);
  desk.run("task", "next", "--as", "codex");
  laptop.run("task", "comment", "schema", "mind the nulls");
  await shows(page, "#task ol li", /comment mind the nulls · shell on laptop/);
  await shows(page, "#task .head", "schemaheld");
  await picture(page, "task");
  await page.click("#task li button");
  await shows(page, "#task", /Write the parser.*Afterschema held/);
  await page.keyboard.press("Escape");
  desk.run("task", "close", "schema", "--as", "codex");
  await shows(page, "#states .ready li", "parser");
  await picture(page, "tasks");
  await page.fill("[name=text]", "WIDE onerror");
  await page.locator("#states div.blocked").waitFor({ state: "detached" });
  assert.deepEqual(await page.locator("#states b").allTextContents(), ["idea", "schema"]);

  const phone = await open(t, `${laptop.url}&graph=on`, { viewport: { width: 360, height: 740 }, hasTouch: true, isMobile: true });
  const node = (key) => phone.locator("#graph button", { has: phone.locator("b", { hasText: key }) });
  await shows(phone, "#graph button", "releaseblocked");
  const lefts = await Promise.all(["schema", "parser", "release"].map(async (key) => (await node(key).boundingBox()).x));
  assert.ok(lefts[0] < lefts[1] && lefts[1] < lefts[2]);
  assert.deepEqual([await phone.locator("#graph path.after").count(), await phone.locator("#graph path.parent").count()], [2, 1]);
  laptop.run("task", "close", "parser");
  await shows(phone, "#graph button", "notesready");
  await phone.locator("#graph").scrollIntoViewIfNeeded();
  await picture(phone, "graph");
  await node("schema").tap();
  await shows(phone, "#task ol li", "release");
  await picture(phone, "phone-task");
  const widths = () => [document.documentElement.scrollWidth, document.querySelector("#task").scrollWidth <= document.querySelector("#task").clientWidth];
  assert.deepEqual([await phone.evaluate(widths), await phone.locator("img").count(), await phone.title()], [[360, true], 0, "Creatura"]);
  await phone.tap("#task form button");
  await phone.uncheck("[name=graph]");
  await shows(phone, "#states .done li", "parser");
  assert.equal(await phone.evaluate(() => document.documentElement.scrollWidth), 360);
});

test("it shows a worker, what waits for review, each attempt, and claimed against checked", async (t) => {
  const laptop = machine(t, "laptop");
  laptop.shell(`git remote remove origin; git config user.name test; git config user.email test@localhost
    printf '[checks]\\nunit = "test ! -e broken"\\n' >creatura.toml; git add -A; git commit -qm start`);
  for (const key of ["honest", "meddling", "by-hand"]) laptop.run("task", "add", key, "--key", key);
  laptop.run("task", "close", "by-hand", "--unchecked");
  const page = await open(t, `${laptop.url}&all=on`);
  const agent = '[ "$CREATURA_KEY" = honest ] || echo >>creatura.toml; touch "$CREATURA_KEY"';
  laptop.run("work", "--land", "--detach", "--", "sh", "-c", agent);
  await shows(page, "#workers li", /worker on laptoprunning/);
  await shows(page, "#states .review li", /meddlingclaimed.*creatura.toml/);
  await shows(page, "#states div.done li", /honestchecked/);
  await shows(page, "#states div.done li", /by-handclaimed/);
  assert.equal(await rows(page).filter({ hasText: "worker:" }).count(), 0);
  await picture(page, "workers");

  await page.click("#states .review button");
  await shows(page, "dialog .attempts li", /worker on laptop.*claimed.*creatura.toml.*passed unit/);
  await page.keyboard.press("Escape");
  laptop.run("work", "stop");
  await page.locator("#workers").waitFor({ state: "hidden" });
});

test("it lists the crew, each seat with its card, and follows its state", async (t) => {
  const laptop = machine(t, "laptop");
  const page = await open(t, laptop.url, { viewport: { width: 1180, height: 900 } });
  const { seats } = laptop.run("crew", "up", "--detach");
  try {
    await shows(page, "#seats li", /toolkeeper on laptopalive/);
    assert.equal(await page.locator("#seats > ul > li").count(), 10);
    await page.locator("#seats > ul > li", { hasText: "librarian on" }).locator("summary").click();
    await shows(page, "#seats ol li", /may ask, tools:weather/);
    process.kill(seats.find((it) => it.name === "echo").pid);
    await shows(page, "#seats li", /echo on laptopdormant/);
    await picture(page, "crew");
  } finally {
    laptop.run("crew", "down");
  }
});

test("an open path keeps its place, follows warnings, outlasts its claim and recovers with the node", async (t) => {
  const laptop = machine(t, "laptop");
  const keys = Array.from({ length: 12 }, (_, n) => `job-${n}`);
  laptop.write([...keys.map((key) => ({ kind: "claim", key })), ...keys.flatMap(() => [1, 2, 3].map((n) => ({ kind: "progress", key: "job-0", text: `step ${n}` })))]);
  const page = await open(t, laptop.url);
  const row = rows(page).filter({ hasText: "job-0" });
  await row.locator("summary").click();
  await row.locator("ol li").nth(36).scrollIntoViewIfNeeded();
  await page.evaluate(() => {
    window.least = scrollY;
    addEventListener("scroll", () => (window.least = Math.min(window.least, scrollY)));
  });
  const before = await page.evaluate(() => scrollY);
  laptop.run("cell", "progress", "job-0", "one more");
  await shows(page, "ol li", "one more");
  laptop.run("cell", "warn", "job-0", "--evidence", "it flakes");
  await shows(page, "ol li", "it flakes");
  assert.ok(before > 500 && await page.evaluate(() => window.least) >= before);
  assert.equal(await page.evaluate(() => document.activeElement.tagName), "SUMMARY");

  laptop.run("cell", "release", "job-0", "--evidence", "PR 57");
  await shows(page, "#claims .head", /job-0done/);
  await shows(page, "ol li", "PR 57");
  await row.locator("summary").click();
  await row.waitFor({ state: "detached" });

  laptop.run("down");
  await rows(page).first().locator("summary").click();
  await shows(page, "ol li", "does not answer");
  laptop.run("up", "--detach", "--page", new URL(laptop.url).port);
  await shows(page, "#link", "Log in with");
  await page.goto(laptop.run("page").link);
  await shows(page, "ol li", "generation 1");
  assert.equal(await page.locator("ol li", { hasText: "does not answer" }).count(), 0);
});

test("the filter finds what is shown, and outlasts a reload; ended work is the latest", async (t) => {
  const laptop = machine(t, "laptop");
  laptop.write(Array.from({ length: 2300 }, (_, n) => ["claim", "release"].map((kind) => ({ kind, key: `old-${n}` }))).flat());
  const recent = Array.from({ length: 30 }, (_, n) => `recent-${n}`);
  laptop.write(recent.flatMap((key) => [{ kind: "claim", key }, { kind: "release", key, evidence: `proof of ${key}.` }]));
  laptop.run("cell", "--as", "codex", "claim", "auth", "--path", "src/**/[a-m]*.rs", "--goal", "cafe\u0301 menu");
  const page = await open(t, `${laptop.url}&all=on&text=recent`);
  await rows(page).nth(29).waitFor();
  for (const [text, found] of [
    ["proof of recent-7.", /^recent-7/], ["codex on laptop", /^auth/], ["src/auth/login.rs", /^auth/], ["CAF\u00c9", /^auth/], ["src/auth/token.rs", /^Nothing/],
  ]) {
    await page.fill("[name=text]", text);
    assert.match(await rows(page).textContent(), found);
  }
  await page.fill("[name=text]", "recent-7");
  await page.selectOption("[name=vessel]", { label: "laptop" });
  await page.reload();
  await shows(page, "#claims li", "recent-7");
  assert.deepEqual([await rows(page).count(), await page.locator("[name=vessel] :checked").textContent()], [1, "laptop"]);
});

test("its hints name a home that is not the usual one", async (t) => {
  const { run, folder } = machine(t, "laptop");
  const home = ["--home", join(folder, "second")];
  run(...home, "up", "--detach", "--page", "0");
  const page = await open(t, run(...home, "page").link);
  try {
    await shows(page, "#claims .empty", `creatura ${home.join(" ")} cell claim`);
  } finally {
    run(...home, "down");
  }
  await shows(page, "#link", `creatura ${home.join(" ")} up`);
});

test("the bare address asks for a log-in, which a link gives and a reload keeps", async (t) => {
  const laptop = machine(t, "laptop");
  const page = await open(t, laptop.run("status").page);
  await shows(page, "#link", "This page is private");
  await page.goto(laptop.url);
  await shows(page, "#link", "Live");
  assert.ok(!page.url().includes("secret"));
  await page.reload();
  await shows(page, "#link", "Live");
});
