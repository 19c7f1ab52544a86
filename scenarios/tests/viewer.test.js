// The viewer in headless Chromium, with no network. It needs the built binary, and `chromium` on the
// PATH or in $CHROMIUM. With $SCREENSHOTS set to a folder, it leaves pictures there.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

const VIEWER = "scenarios/src/convoy/viewer.html";
const binary = process.env.CREATURA ?? join(process.env.CARGO_TARGET_DIR ?? "target", "debug/creatura");
const folder = mkdtempSync(join(tmpdir(), "viewer-"));
const browser = await chromium.launch({
  executablePath: process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
  args: ["--use-angle=swiftshader", "--enable-unsafe-swiftshader"],
});
after(() => browser.close().then(() => rmSync(folder, { recursive: true })));

const convoy = (...args) => execFileSync(binary, ["--home", join(folder, "home"), "convoy", ...args], { encoding: "utf8" });
const replay = (...flags) => convoy("run", "--replay", "-", ...flags);

/** Whatever the page asks of the network is noted, and answered with `body` or refused. */
async function open(t, path, { body, ...options } = {}) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 }, reducedMotion: "reduce", ...options });
  const [asked, errors] = [[], []];
  page.on("pageerror", (it) => errors.push(it));
  await page.route(/^https?:/, (route) => {
    asked.push(route.request().url());
    return body ? route.fulfill({ body, headers: { "access-control-allow-origin": "*" } }) : route.abort();
  });
  await page.goto(pathToFileURL(resolve(path)).href);
  t.after(() => page.close().then(() => assert.deepEqual(errors, [])));
  return Object.assign(page, { asked });
}

/** Gives what the page complains of, if anything. */
async function drop(page, text) {
  await page.evaluate((text) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], "run.jsonl"));
    document.getElementById("problem").textContent = "waiting";
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
  }, text);
  await page.locator("#problem", { hasText: "waiting" }).waitFor({ state: "detached" });
  return page.textContent("#problem");
}

async function shoot(page, name) {
  if (process.env.SCREENSHOTS) await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`) });
}

test("`convoy view` shows roads, meters, the story and definitions, offline", async (t) => {
  convoy("view", "--out", join(folder, "j.html"));
  const page = await open(t, join(folder, "j.html"));
  const ids = (state) => page.locator(`.road.${state}`).evaluateAll((all) => all.map((it) => it.dataset.id));
  assert.deepEqual([await ids("flooded"), await ids("lying")], [[], []]);
  await page.fill("#timeline", "19");
  assert.deepEqual([await ids("flooded"), await ids("lying")], [["r10"], ["r09"]]);
  assert.equal(await page.getAttribute(".flooded .bed", "transform"), "translate(0 8)");
  assert.equal(await page.locator(".lying .stripes").count(), 1);
  assert.equal(await page.locator(".fuel").first().textContent(), "fuel 0 of 10, gauge reads 3");
  assert.equal(await page.locator(".gauge.wrong").count(), 1);
  assert.match(await page.innerText("#story .now"), /Truck 1 is out of fuel at South crossing/);
  await shoot(page, "convoy");

  await page.getByLabel("Go to tick 21").click();
  await page.keyboard.press("ArrowLeft");
  assert.equal(await page.textContent("#clock"), "tick 20 of 39");
  await page.locator("summary").first().click();
  assert.match(await page.locator("pre").first().innerText(), /Creatura::new\(Plain, Planner\)\s+\.with\(Distrust::default\(\)\)/);
  await shoot(page, "definition");
  assert.deepEqual(page.asked, []);
});

test("a dropped replay plays, its messages travel, and lost ones fade", async (t) => {
  const page = await open(t, VIEWER, { reducedMotion: "no-preference", colorScheme: "dark" });
  assert.match(await page.innerText("#empty"), /Drop a replay/);
  const text = replay("--arm", "D");
  assert.equal(await drop(page, `\ufeff${text.replaceAll("\n", "\r\n\r\n")}`), "");
  const events = JSON.parse(text.split("\n")[2]).events;
  const lost = events.filter((it) => it.kind === "lost").length;
  assert.ok(lost > 0);
  const atFirst = await page.evaluate(() => {
    Object.assign(document.getElementById("timeline"), { value: 1 }).dispatchEvent(new Event("input"));
    return [document.querySelector(".pulse path").getAttribute("d"), Number(document.querySelector(".pulse.lost").getAttribute("opacity"))];
  });
  await page.waitForSelector('.pulse.lost[opacity="0.4"]');
  assert.ok(atFirst[1] > 0.4);
  assert.notEqual(await page.locator(".pulse path").first().getAttribute("d"), atFirst[0]);
  assert.deepEqual([await page.locator(".pulse").count(), await page.locator(".pulse.lost").count()], [6, lost]);
  await shoot(page, "dark");
  await page.click("#play");
  await page.locator("#clock", { hasNotText: /tick [12] of/ }).waitFor();
});

test("it fits a phone", async (t) => {
  const page = await open(t, VIEWER, { viewport: { width: 380, height: 900 } });
  await drop(page, replay("--arm", "swift"));
  await page.fill("#timeline", "9");
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 380);
  await shoot(page, "phone");
});

test("a damaged or foreign replay is refused by its line, and the last one stays", async (t) => {
  const [page, text] = [await open(t, VIEWER), replay()];
  await drop(page, replay("--arm", "W"));
  for (const [line, from, to, why] of JSON.parse(readFileSync("scenarios/tests/damage.json"))) {
    const lines = text.split("\n");
    lines[line - 1] = from ? lines[line - 1].replace(from, to) : to;
    const said = await drop(page, lines.join("\n"));
    assert.ok(said.includes(`run.jsonl: line ${line}: `) && said.includes(why), said);
  }
  assert.match(await drop(page, ""), /line 1: the file is empty/);
  assert.match(await drop(page, " ".repeat(17 << 20)), /at most 16 MiB/);
  assert.match(await page.title(), /arm W/);
});

test("a replay's text is shown as text", async (t) => {
  const attack = '</script><img src=x onerror="window.ran=1"><script>window.ran=1</script>';
  const text = replay().split("\n").filter(Boolean).map((line) => JSON.stringify(JSON.parse(line, (key, value) =>
    (typeof value === "string" && ["name", "text", "arm", "armText", "definition", "about", "state", "claim", "0"].includes(key) && !/^r\d+$/.test(value) ? value + attack : value)))).join("\n");
  writeFileSync(join(folder, "bad.jsonl"), text);
  convoy("view", join(folder, "bad.jsonl"), "--out", join(folder, "bad.html"));
  const page = await open(t, join(folder, "bad.html"));
  await page.fill("#timeline", "5");
  for (const id of ["title", "about", "stage", "trucks", "faults", "story", "outcome"]) assert.ok((await page.textContent(`#${id}`)).includes(attack), id);
  assert.deepEqual(await page.evaluate(() => [window.ran, document.images.length]), [undefined, 0]);
});

test("the 3D view loads only the pinned three.js, and only when asked", async (t) => {
  const three = readFileSync("node_modules/three/build/three.module.min.js", "utf8");
  for (const body of [undefined, `${three};`]) {
    const page = await open(t, VIEWER, { body });
    await drop(page, replay());
    await page.click("#depth");
    await page.locator("#problem", { hasText: "The 3D view needs" }).waitFor();
    assert.ok(await page.isVisible("#stage"));
  }
  const page = await open(t, VIEWER, { body: three });
  await drop(page, replay());
  assert.deepEqual(page.asked, []);
  await page.click("#depth");
  await page.waitForSelector("#scene canvas");
  const reds = () => page.evaluate(() => {
    const scene = document.querySelector("#scene canvas"), pen = new OffscreenCanvas(scene.width, scene.height).getContext("2d");
    pen.drawImage(scene, 0, 0);
    const { data } = pen.getImageData(0, 0, scene.width, scene.height);
    return data.filter((red, at) => at % 4 === 0 && red > 150 && data[at + 1] < 70 && data[at + 2] < 70).length;
  });
  assert.equal(await reds(), 0);
  await page.fill("#timeline", "19");
  assert.ok(await reds() > 100 && page.asked.length === 1 && !await page.isVisible("#stage"));
  await shoot(page, "depth");
});

test("a stranded truck stays so, pause ends the tick, and space works after any control", async (t) => {
  const page = await open(t, VIEWER, { reducedMotion: "no-preference" });
  await drop(page, replay());
  await page.fill("#timeline", await page.getAttribute("#timeline", "max"));
  assert.match(await page.locator(".readings").first().innerText(), /^stranded/);
  assert.match(await page.innerText("#outcome"), /Truck 1 is stranded at South crossing/);

  await page.fill("#timeline", "1");
  await page.waitForFunction(() => {
    const [was, is] = [window.head, (window.head = document.querySelector(".pulse path")?.getAttribute("d"))];
    return is && is === was;
  });
  const phases = await page.evaluate(() => {
    const [play, now] = [document.getElementById("play"), performance.now()];
    const head = () => document.querySelector(".pulse path").getAttribute("d");
    performance.now = () => now;
    play.click();
    performance.now = () => now + 500;
    dispatchEvent(new Event("resize"));
    const midway = head();
    play.click();
    dispatchEvent(new Event("resize"));
    delete performance.now;
    return [midway, head(), play.textContent];
  });
  assert.deepEqual(phases.slice(1), [phases[0], "Play"]);

  for (const control of ["#timeline", "#all", "#story button", "summary"]) {
    await page.locator(control).first().click();
    await page.waitForFunction(() => ["BODY", "timeline"].includes(document.activeElement.id || document.activeElement.tagName));
    for (const then of ["Pause", "Play"]) {
      await page.keyboard.press("Space");
      assert.equal(await page.textContent("#play"), then, control);
    }
  }
});
