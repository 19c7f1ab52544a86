// Shows the node's view of the fleet. Text from the ledger only ever becomes text nodes.

/**
 * @typedef {{ cell: string, name: string, vessel: string, vessel_name: string, session: ?string }} Holder
 * @typedef {{ key: string, repo: ?string, stake: string, state: string, holder: Holder, confirmed: boolean,
 *   goal: ?string, step: ?string, evidence: ?string, reason: ?string, paths: ?string[], claim: string,
 *   since: string, last_entry: string, ended: ?string }} Claim
 * @typedef {{ id: string, time: string, name: string, vessel: string, vessel_name: string, kind: string,
 *   text: string, payload: ?{ subject?: string, evidence?: string, repo?: string } }} Line
 * @typedef {?{ time: string, reason: string }} Revoked
 * @typedef {{ vessel: string, name: string, this: boolean, runner: boolean, connected: boolean,
 *   revoked: Revoked, last_entry: ?string, cells: { name: string }[] }} Vessel
 * @typedef {{ hub: string, connected: boolean, revoked: Revoked, addresses: string[] }} Hub
 * @typedef {{ key: string, repo: ?string, state: string, goal: ?string, to: ?string, failures: number,
 *   max_attempts: number, claim: ?Claim }} Offer
 * @typedef {?{ version: string, hash: string }} Source
 * @typedef {{ name: string, cell: string, vessel: string, vessel_name: string, state: string, why: ?string,
 *   since: string, life: number, nature: ?string, function: ?string, mind: ?string, capabilities: string[],
 *   template: Source, policy: Source }} Seat
 * @typedef {{ witnesses: { vessel: string }[], majority: boolean, text: string }} Roll
 * @typedef {{ name: string, now: string, cut: boolean, claims: Claim[], vessels: Vessel[], hubs: Hub[],
 *   offers: Offer[], warnings: Line[], conflicts: string[], forks: string[], seats: Seat[], witnesses: Roll }} Fleet
 * @typedef {Node | string | null | undefined | false} Part
 */

const POLL_MS = 1000;
const ANSWER_MS_MAX = 10_000;
const WARNINGS_SHOWN_MAX = 30;

const find = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
const field = (/** @type {string} */ name) => /** @type {HTMLInputElement} */ (find(`[name=${name}]`));

/** @type {Fleet | undefined} */
let fleet;
/** How far the node's clock is ahead of this browser's. */
let skew = 0;
/** The claims whose paths are unfolded, and the seats whose cards are. @type {Set<string>} */
const unfolded = new Set();
/** What each item was made from, so that one which has not changed keeps its selection and focus. @type {WeakMap<Element, string>} */
const sources = new WeakMap();

/** @param {string} kind A tag's name, and after dots its classes. @param {Part[]} parts */
function make(kind, ...parts) {
  const [name, ...classes] = kind.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  element.append(...parts.flatMap((it) => (it ? [it] : [])));
  return element;
}

/** Its direction can't spill into the text around it. @param {string} text */
const own = (text) => make("bdi", text);
/** @param {string} state One of this program's own words. */
const tag = (state) => make(`span.tag.${state.replaceAll(" ", "-")}`, state);
/** @param {{ name: string, vessel_name: string }} it */
const by = (it) => make("span", own(it.name), " on ", own(it.vessel_name));

/** @param {string} time */
function ago(time) {
  const element = make("time");
  element.title = time;
  return element;
}

function tellTimes() {
  for (const element of document.querySelectorAll("time")) {
    const seconds = Math.max(0, (Date.now() + skew - Date.parse(element.title)) / 1000);
    const [size, unit] = seconds < 120 ? [1, "s"] : seconds < 7200 ? [60, "min"] : seconds < 172_800 ? [3600, "h"] : [86_400, "days"];
    const text = `${Math.floor(seconds / size)} ${unit} ago`;
    if (element.textContent !== text) element.textContent = text;
  }
}

/** @param {string} path */
async function ask(path) {
  const answer = await fetch(path, { signal: AbortSignal.timeout(ANSWER_MS_MAX) });
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

/** @template T @param {Element} list @param {T[]} items @param {(item: T) => HTMLElement} draw */
function fill(list, items, draw) {
  const old = new Map([...list.children].map((it) => [sources.get(it), it]));
  const elements = items.map((item) => {
    const source = JSON.stringify(item);
    const element = old.get(source) ?? draw(item);
    old.delete(source);
    sources.set(element, source);
    return element;
  });
  const kept = new Set(elements);
  [...list.children].filter((it) => !kept.has(it)).forEach((it) => it.remove());
  let next = list.firstElementChild;
  for (const element of elements) {
    if (element === next) next = element.nextElementSibling;
    else list.insertBefore(element, next);
  }
}

/** @template T @param {string} id @param {T[]} all @param {(item: T) => boolean} fits @param {(item: T) => HTMLElement} draw */
function section(id, all, fits, draw) {
  const shown = all.filter(fits).slice(0, id === "warnings" ? WARNINGS_SHOWN_MAX : undefined);
  const none = all.length > 0 && shown.length === 0;
  fill(find(`#${id} ul`), none ? [null] : shown, (it) => (it === null ? make("li.dim", "Nothing matches the filters.") : draw(it)));
  document.querySelector(`#${id} .empty`)?.toggleAttribute("hidden", all.length > 0);
}

/** @param {Claim} claim */
function drawPath(claim) {
  const list = make("ol");
  const details = /** @type {HTMLDetailsElement} */ (make("details", make("summary", "Its path"), list));
  details.open = unfolded.has(claim.claim);
  details.addEventListener("toggle", async () => {
    if (!details.open) return void unfolded.delete(claim.claim);
    unfolded.add(claim.claim);
    try {
      /** @type {{ lines: Line[] }} */
      const { lines } = await ask(`path.json?${new URLSearchParams({ key: claim.key, repo: claim.repo ?? "" })}`);
      fill(list, lines, (it) => make("li", make("b", it.kind), " ", own(it.text), make("span.dim", " · ", by(it), ", ", ago(it.time))));
      tellTimes();
    } catch {
      list.replaceChildren(make("li.dim", "The node does not answer."));
    }
  });
  return details;
}

/** @param {Claim} it */
function drawClaim(it) {
  const { holder } = it;
  const isSession = it.stake === "session";
  const last = it.evidence ?? it.reason ?? it.step;
  return make(
    "li",
    make("p.head", make("b", isSession ? by(holder) : own(it.key)), tag(it.state), !it.confirmed && !it.ended && tag("unconfirmed"),
      make("span.dim", it.ended ? "ended " : "heard ", ago(it.ended ?? it.last_entry))),
    make("p.dim", !isSession && by(holder), holder.session && make("span", isSession ? "session " : ", session ", own(holder.session)),
      it.repo && make("span", " · ", own(it.repo)), " · claimed ", ago(it.since)),
    make("p.text", it.goal && own(it.goal), it.goal && last && " → ", last && own(last)),
    it.paths && make("p.files", ...it.paths.map((path) => make("code", path))),
    drawPath(it),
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

/** @param {Offer} it */
function drawOffer(it) {
  const only = fleet?.vessels.find((vessel) => vessel.vessel === it.to);
  const notes = [it.repo, only && `for ${only.name}`, it.failures > 0 && `failed ${it.failures} of ${it.max_attempts}`];
  return make("li", make("p.head", make("b", it.key), tag(it.state), it.state === "taken" && it.claim && make("span.dim", by(it.claim.holder))),
    make("p.text", it.goal), make("p.dim", notes.filter(Boolean).join(" · ")));
}

/** @param {Seat} it */
function drawSeat(it) {
  const source = (/** @type {Source} */ file) => file && `${file.version} ${file.hash}`;
  const card = {
    function: it.template && (it.function ?? "resident"), may: it.capabilities.join(", "), prefers: it.mind,
    template: source(it.template), policy: source(it.policy), cell: it.cell,
  };
  const rows = Object.entries(card).map(([name, text]) => text && make("li", make("b", name), " ", own(text)));
  const head = make("p.head", make("b", by(it)), tag(it.state), make("span.dim", `life ${it.life}, `, ago(it.since)));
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
  const { claims, vessels, hubs, offers, warnings, conflicts, forks, seats, witnesses } = fleet;
  const repos = new Set([...claims, ...offers].flatMap((it) => (it.repo ? [it.repo] : [])));
  offerChoices("vessel", vessels.map((it) => [it.vessel, it.name]));
  offerChoices("repo", [...repos].sort().map((it) => [it, it]));
  const [text, vessel, repo] = [field("text").value.trim().toLowerCase(), field("vessel").value, field("repo").value];
  /** What has no machine or repository concerns all. @param {?string | undefined} on @param {?string | undefined} place @param {unknown[]} words */
  const fits = (on, place, ...words) =>
    (!vessel || !on || on === vessel) && (!repo || !place || place === repo) && words.join("\n").toLowerCase().includes(text);

  section("claims", fold(claims), (it) => {
    const { vessel, name, vessel_name, session } = it.holder;
    return fits(vessel, it.repo, it.key, it.repo, it.state, it.goal, it.step, it.paths, name, vessel_name, session);
  }, drawClaim);
  const sitting = new Set(witnesses.witnesses.map((it) => it.vessel));
  const nodes = [...vessels, ...hubs].map((it) => ({ ...it, sits: sitting.has("hub" in it ? it.hub : it.vessel) }));
  fill(find("#witnesses"), [witnesses.text], (it) => make("span", "Witnesses: ", own(it), "."));
  section("vessels", nodes, (it) => !vessel || ("vessel" in it && it.vessel === vessel), drawVessel);
  section("seats", seats, (it) => fits(it.vessel, null, it.name, it.vessel_name, it.state, it.nature), drawSeat);
  find("#seats").hidden = seats.length === 0;
  section("offers", offers, (it) => fits(it.to, it.repo, it.key, it.goal, it.state), drawOffer);
  section("warnings", warnings, (it) => fits(it.vessel, it.payload?.repo, it.text, it.name, it.vessel_name), drawWarning);

  const trouble = [
    ...(witnesses.majority ? [] : [["no majority", witnesses.text]]),
    ...conflicts.map((it) => ["conflict", it]),
    ...forks.map((it) => ["fork", it]),
    ...[...vessels, ...hubs].flatMap((it) => (it.revoked ? [["revoked", `${"hub" in it ? `hub ${it.hub.slice(0, 8)}` : it.name}: ${it.revoked.reason}`]] : [])),
  ];
  fill(find("#trouble ul"), trouble, ([kind, words]) => make("li", tag(kind), " ", own(words)));
  find("#trouble").hidden = trouble.length === 0;
  find("#cut").hidden = !fleet.cut;
  tellTimes();
}

async function follow() {
  const began = Date.now();
  let isLive = true;
  try {
    if (!document.hidden || !fleet) {
      fleet = /** @type {Fleet} */ (await ask(field("all").checked ? "fleet.json?all" : "fleet.json"));
      skew = Date.parse(fleet.now) - Date.now();
    }
  } catch {
    isLive = false;
  }
  const status = isLive ? `Live, as ${fleet?.name} sees it` : "The node does not answer. Start it with: creatura up --detach";
  if (find("#link").textContent !== status) find("#link").textContent = status;
  find("#link").classList.toggle("down", !isLive);
  document.body.classList.toggle("stale", !isLive);
  // A large fleet is asked less often, so that the node has time for its work.
  setTimeout(follow, Math.max(POLL_MS, isLive ? 4 * (Date.now() - began) : 0));
  draw();
}

find("#filters").addEventListener("input", draw);
find("#filters").addEventListener("submit", (event) => event.preventDefault());
follow();
