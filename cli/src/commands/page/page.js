// Shows the node's view of the fleet.

import { ago, ask, by, field, fill, find, LoggedOut, logIn, make, own, setClock, tag, tellTimes } from "./elements.js";
import { backlog, drawTasks, readTasks } from "./tasks.js";

/**
 * @typedef {{ cell: string, name: string, vessel: string, vessel_name: string, session: ?string }} Holder
 * @typedef {{ key: string, repo: ?string, stake: string, state: string, holder: Holder, confirmed: boolean,
 *   goal: ?string, step: ?string, evidence: ?string, reason: ?string, paths: ?string[], claim: string,
 *   since: string, last_entry: string, ended: ?string, offer: ?string, assurance: ?string }} Claim
 * @typedef {{ id: string, time: string, name: string, vessel: string, vessel_name: string, kind: string,
 *   text: string, payload: ?{ subject?: string, evidence?: string, repo?: string } }} Line
 * @typedef {?{ time: string, reason: string }} Revoked
 * @typedef {{ vessel: string, name: string, this: boolean, runner: boolean, connected: boolean,
 *   revoked: Revoked, last_entry: ?string, cells: { name: string }[] }} Vessel
 * @typedef {{ hub: string, connected: boolean, revoked: Revoked, addresses: string[] }} Hub
 * @typedef {?{ version: string, hash: string }} Source
 * @typedef {{ name: string, cell: string, vessel: string, vessel_name: string, state: string, why: ?string,
 *   connected: boolean, since: string, life: number, nature: ?string, function: ?string, mind: ?string, capabilities: string[],
 *   template: Source, policy: Source }} Seat
 * @typedef {{ witnesses: { vessel: string }[], majority: boolean, text: string }} Roll
 * @typedef {{ name: string, command: string, digest: string, now: string, cut: boolean, claims: Claim[], vessels: Vessel[], hubs: Hub[],
 *   tasks: Record<string, number>, warnings: Line[], conflicts: string[], forks: string[], seats: Seat[], witnesses: Roll }} Fleet
 */

const POLL_MS = 1000;
const WARNINGS_SHOWN_MAX = 30;

/** @type {Fleet | undefined} */
let fleet;
/** The seats whose cards are unfolded. @type {Set<string>} */
const unfolded = new Set();
/**
 * The paths that are unfolded, by work: each with its list, its claim as last seen, and the ledger's digest then.
 * @type {Map<string, { list: Element, claim: Claim, digest?: string }>}
 */
const paths = new Map();
/** As a row prints it. @param {{ name: string, vessel_name: string, session?: ?string }} it */
const holderOf = (it) => `${it.name} on ${it.vessel_name}${it.session ? `, session ${it.session}` : ""}`;
/** @param {Claim} it */
const workOf = (it) => JSON.stringify([it.key, it.repo]);
/** Case and the way in which an accent is typed make no difference. @param {string} text */
const plain = (text) => text.normalize("NFKC").toLowerCase();

/**
 * Whether the `pattern` matches all of the `things`. In it, null stands for any number of them.
 * @template T @param {(((thing: T) => boolean) | null)[]} pattern @param {T[]} things
 */
function matches(pattern, things) {
  let [at, next, star, resume] = [0, 0, -1, 0];
  while (next < things.length) {
    if (pattern[at] === null) [star, resume] = [at++, next];
    else if (pattern[at]?.(things[next])) [at, next] = [at + 1, next + 1];
    else if (star >= 0) [at, next] = [star + 1, ++resume];
    else return false;
  }
  return pattern.slice(at).every((it) => it === null);
}

/** Whether `glob` has `path`. A word that is no path would be had by every `**`. @param {string} glob @param {string} path */
function reserves(glob, path) {
  /** @type {(piece: string) => ((letter: string) => boolean) | null} */
  const letter = (piece) => {
    if (piece === "*") return null;
    if (!piece.startsWith("[")) return (it) => piece === "?" || it === piece.replace(/^\\/, "");
    const ranges = [...piece.slice(1, -1).replace(/^[!^]/, "").matchAll(/(.)(?:-(.))?/gu)];
    return (it) => ranges.some(([, first, last = first]) => first <= it && it <= last) !== /^\[[!^]/.test(piece);
  };
  /** @type {(name: string) => ((name: string) => boolean) | null} */
  const name = (pattern) => (pattern === "**" ? null : (it) => matches((pattern.match(/\\.|\[[!^]?.[^\]]*\]|./gu) ?? []).map(letter), [...it]));
  return /[./]/.test(path) && matches(glob.split("/").map(name), path.split("/"));
}

/**
 * Gives each item that is shown with its element.
 * @template T @param {string} id @param {T[]} all @param {(item: T) => boolean} fits @param {(item: T) => HTMLElement} draw
 * @param {(item: T) => string} [name]
 */
function section(id, all, fits, draw, name = JSON.stringify) {
  const shown = all.filter(fits).slice(0, id === "warnings" ? WARNINGS_SHOWN_MAX : undefined);
  const none = all.length > 0 && shown.length === 0;
  const list = find(`#${id} ul`);
  const elements = none ? fill(list, [null], () => make("li.dim", "Nothing matches the filters.")) : fill(list, shown, draw, name);
  document.querySelector(`#${id} .empty`)?.toggleAttribute("hidden", all.length > 0);
  return shown.map((item, index) => ({ item, element: elements[index] }));
}

/** Brings an unfolded path up to date, if the ledger has changed. @param {string} work */
async function readPath(work) {
  const [path, digest] = [paths.get(work), fleet?.digest];
  if (!path || path.digest === digest) return;
  try {
    /** @type {{ claim: ?Claim, lines: Line[] }} */
    const { claim, lines } = await ask(`path.json?${new URLSearchParams({ key: path.claim.key, repo: path.claim.repo ?? "" })}`);
    Object.assign(path, { claim: claim ?? path.claim, digest });
    fill(path.list, lines, (it) => make("li", make("b", it.kind), " ", own(it.text), make("span.dim", " · ", by(it), ", ", ago(it.time))));
    tellTimes();
  } catch {
    if (!path.list.children.length) path.list.append(make("li.dim", "The node does not answer."));
  }
}

/** A place for a claim, and below it the path of its work. It lasts while the claim changes. @param {Claim} claim */
function drawRow(claim) {
  const work = workOf(claim);
  const list = paths.get(work)?.list ?? make("ol");
  const details = /** @type {HTMLDetailsElement} */ (make("details", make("summary", "Its path"), list));
  details.open = paths.has(work);
  details.addEventListener("toggle", () => {
    if (!details.open) return void paths.delete(work);
    if (!paths.has(work)) paths.set(work, { list, claim });
    readPath(work);
  });
  return make("li", make("div"), details);
}

/** @param {Claim} it */
function drawClaim(it) {
  const { holder } = it;
  const isSession = it.stake === "session";
  const last = it.evidence ?? it.reason ?? it.step;
  return make(
    "div",
    make("p.head", make("b", isSession ? by(holder) : own(it.key)), tag(it.state), it.offer && it.assurance && tag(it.assurance), !it.confirmed && !it.ended && tag("unconfirmed"),
      make("span.dim", it.ended ? "ended " : "heard ", ago(it.ended ?? it.last_entry))),
    make("p.dim", !isSession && by(holder), holder.session && make("span", isSession ? "session " : ", session ", own(holder.session)),
      it.repo && make("span", " · ", own(it.repo)), " · claimed ", ago(it.since)),
    make("p.text", it.goal && own(it.goal), it.goal && last && " → ", last && own(last)),
    it.paths && make("p.files", ...it.paths.map((path) => make("code", path))),
  );
}

/** A worker, or a job that has its turn to land. @param {Claim} it */
function drawWorker(it) {
  const state = it.state === "open" ? "silent" : it.stake === "landing" ? "landing" : it.step?.startsWith("paused") ? "paused" : "running";
  return make(
    "li",
    make("p.head", make("b", by(it.holder)), tag(state), make("span.dim", "since ", ago(it.since))),
    make("p.text", own(it.goal ?? ""), state === "paused" && own(`; ${it.step}`)),
    make("p.dim", it.repo && own(it.repo)),
  );
}

/** A session's reserved files are shown as its own paths. @param {Claim[]} claims */
function fold(claims) {
  const place = (/** @type {Claim} */ it) => JSON.stringify([it.holder.cell, it.holder.session, it.repo]);
  const rows = claims.map((it) => ({ ...it }));
  const sessions = new Map(rows.filter((it) => it.stake === "session" && !it.ended).map((it) => [place(it), it]));
  return rows.filter((it) => {
    const session = it.stake === "file" && sessions.get(place(it));
    if (session && it.state === "held") (session.paths ??= []).push(it.key.replace("file:", ""));
    return !session;
  });
}

/** @param {(Vessel | Hub) & { sits: boolean }} it */
function drawVessel(it) {
  const isHub = "hub" in it;
  const link = it.revoked ? "revoked" : it.connected ? "connected" : isHub ? "not connected" : it.this ? "this machine" : it.runner ? "runner" : "not connected";
  const seat = it.sits && tag("witness");
  if (isHub) return make("li", make("p.head", make("b", `hub ${it.hub.slice(0, 8)}`), tag(link), seat), make("p.dim", it.addresses.join(" ")));
  const cells = [...new Set(it.cells.map((cell) => cell.name))].filter((name) => name !== "node");
  const heard = it.last_entry ? make("span.dim", "heard ", ago(it.last_entry)) : make("span.dim", "never heard");
  return make("li", make("p.head", make("b", it.name), tag(link), seat, heard), make("p.dim", cells.join(", ")));
}

/** @param {Seat} it */
function drawSeat(it) {
  const source = (/** @type {Source} */ file) => file && `${file.version} ${file.hash}`;
  const card = {
    function: it.template && (it.function ?? "resident"), may: it.capabilities.join(", "), prefers: it.mind,
    template: source(it.template), policy: source(it.policy), cell: it.cell,
  };
  const rows = Object.entries(card).map(([name, text]) => text && make("li", make("b", name), " ", own(text)));
  const doubt = it.state === "alive" && !it.connected ? "when last heard; " : "";
  const head = make("p.head", make("b", by(it)), tag(it.state), make("span.dim", `${doubt}life ${it.life}, `, ago(it.since)));
  const details = /** @type {HTMLDetailsElement} */ (make("details", make("summary", "Its card"), make("ol", ...rows)));
  details.open = unfolded.has(it.cell);
  details.addEventListener("toggle", () => (details.open ? unfolded.add(it.cell) : unfolded.delete(it.cell)));
  return make("li", head, make("p.text", own(it.why ?? it.nature ?? "")), details);
}

/** @param {Line} it */
function drawWarning(it) {
  return make("li", make("p.head", make("b", it.payload?.subject), make("span.dim", ago(it.time))), make("p.text", it.payload?.evidence), make("p.dim", by(it)));
}

/** @param {string} name @param {[string, string][]} choices Each a value and its label. */
function offerChoices(name, choices) {
  const { value, children } = field(name);
  /** @type {[string, string][]} */
  const all = [["", children[0].textContent ?? ""], ...choices];
  // What is chosen stays a choice when its last claim ends.
  if (!all.some((it) => it[0] === value)) all.push([value, value]);
  fill(field(name), all, ([value, label]) => new Option(label, value));
  field(name).value = value;
}

function draw() {
  if (!fleet) return;
  const { vessels, hubs, warnings, conflicts, forks, seats, witnesses } = fleet;
  const isWorkers = (/** @type {Claim} */ it) => ["worker", "landing"].includes(it.stake);
  const [claims, workers] = [fleet.claims.filter((it) => !isWorkers(it)), fleet.claims.filter((it) => isWorkers(it) && !it.ended)];
  const repos = new Set([...claims, ...backlog.tasks].flatMap((it) => (it.repo ? [it.repo] : [])));
  offerChoices("vessel", vessels.map((it) => [it.vessel, it.name]));
  offerChoices("repo", [...repos].sort().map((it) => [it, it]));
  const [text, vessel, repo] = [plain(field("text").value.trim()), field("vessel").value, field("repo").value];
  /** What has no machine or repository concerns all. @param {?string | undefined} on @param {?string | undefined} place @param {unknown[]} words */
  const fits = (on, place, ...words) =>
    (!vessel || !on || on === vessel) && (!repo || !place || place === repo) && plain(words.join("\n")).includes(text);

  // Work whose path is being read stays when it ends.
  const listed = new Set(claims.map(workOf));
  const kept = [...paths].filter(([work]) => !listed.has(work)).map(([, it]) => it.claim);
  const all = fold([...claims, ...kept].sort((a, b) => Date.parse(b.since) - Date.parse(a.since)));
  const path = field("text").value.trim().normalize().replace(/^\.\//, "");
  const shown = section("claims", all, (it) => {
    const words = [it.key, it.repo, it.state, it.goal, it.step, it.evidence, it.reason, it.paths, holderOf(it.holder)];
    return fits(it.holder.vessel, it.repo, ...words, it.paths?.some((glob) => reserves(glob, path)) ? text : "");
  }, drawRow, workOf);
  for (const { item, element } of shown) fill(element.children[0], [item], drawClaim);
  const sitting = new Set(witnesses.witnesses.map((it) => it.vessel));
  const nodes = [...vessels, ...hubs].map((it) => ({ ...it, sits: sitting.has("hub" in it ? it.hub : it.vessel) }));
  fill(find("#witnesses"), [witnesses.text], (it) => make("span", "Witnesses: ", own(it), "."));
  section("vessels", nodes, (it) => !vessel || ("vessel" in it && it.vessel === vessel), drawVessel);
  section("seats", seats, (it) => fits(it.vessel, null, holderOf(it), it.state, it.nature), drawSeat);
  section("workers", workers, (it) => fits(it.holder.vessel, it.repo, holderOf(it.holder), it.goal, it.step), drawWorker);
  find("#workers").hidden = workers.length === 0;
  find("#seats").hidden = seats.length === 0;
  drawTasks(fleet.tasks);
  section("warnings", warnings, (it) => fits(it.vessel, it.payload?.repo, it.text, holderOf(it)), drawWarning);

  const trouble = [
    ...(witnesses.majority ? [] : [["no majority", witnesses.text]]),
    ...conflicts.map((it) => ["conflict", it]),
    ...backlog.circles.map((it) => ["circle", it]),
    ...forks.map((it) => ["fork", it]),
    ...[...vessels, ...hubs].flatMap((it) => (it.revoked ? [["revoked", `${"hub" in it ? `hub ${it.hub.slice(0, 8)}` : it.name}: ${it.revoked.reason}`]] : [])),
  ];
  fill(find("#trouble ul"), trouble, ([kind, words]) => make("li", tag(kind), " ", own(words)));
  find("#trouble").hidden = trouble.length === 0;
  find("#cut").hidden = !fleet.cut;
  for (const it of document.querySelectorAll(".command")) if (it.textContent !== fleet.command) it.textContent = fleet.command;
  tellTimes();
}

async function follow() {
  const began = Date.now();
  let trouble = "";
  try {
    if (!document.hidden || !fleet) {
      fleet = /** @type {Fleet} */ (await ask(field("all").checked ? "fleet.json?all" : "fleet.json"));
      setClock(fleet.now);
      await Promise.all([readTasks(fleet), ...[...paths.keys()].map(readPath)]);
    }
  } catch (error) {
    const command = fleet?.command ?? "creatura";
    trouble = error instanceof LoggedOut ? `This page is private. Log in with: ${command} page` : `The node does not answer. Start it with: ${command} up --detach`;
  }
  const [isLive, status] = [!trouble, trouble || `Live, as ${fleet?.name} sees it`];
  if (find("#link").textContent !== status) find("#link").textContent = status;
  find("#link").classList.toggle("down", !isLive);
  document.body.classList.toggle("stale", !isLive);
  // A large fleet is asked less often, so that the node has time for its work.
  setTimeout(follow, Math.max(POLL_MS, isLive ? 4 * (Date.now() - began) : 0));
  draw();
}

/** The filters are kept in the address, so that they outlast a reload. */
function keepFilters() {
  const set = [...new FormData(/** @type {HTMLFormElement} */ (find("#filters")))].filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(/** @type {string[][]} */ (set))}`);
}

function restoreFilters() {
  const kept = new URLSearchParams(location.hash.slice(1));
  for (const name of ["text", "vessel", "repo"]) {
    const value = kept.get(name) ?? "";
    if (value && name !== "text") field(name).append(new Option(value, value));
    field(name).value = value;
  }
  for (const name of ["all", "graph"]) field(name).checked = kept.has(name);
}

logIn();
addEventListener("hashchange", logIn);
restoreFilters();
find("#filters").addEventListener("input", draw);
find("#filters").addEventListener("input", keepFilters);
// The node has the rest of the tasks, and searches them.
find("#filters").addEventListener("input", () => fleet && readTasks(fleet).then(draw, () => {}));
find("#filters").addEventListener("submit", (event) => event.preventDefault());
follow();
