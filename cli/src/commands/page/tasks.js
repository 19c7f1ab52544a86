// The backlog: tasks by state or as a graph, and one task with its history.

import { ago, ask, by, field, fill, find, make, own, tag, tellTimes } from "./elements.js";
import { drawGraph } from "./graph.js";

/**
 * @typedef {{ key: string, repo: ?string }} Work
 * @typedef {{ name: string, vessel: string, vessel_name: string }} Holder
 * @typedef {Work & { title: string, state: string, why: string[], priority: number, labels: string[], to: ?string,
 *   holder: ?Holder, accepted: boolean, proposal: ?{ id: string, changes: string[] }, failures: number, max_attempts: number,
 *   assurance: ?string }} Task
 * @typedef {{ holder: Holder, state: string, since: string, assurance: ?string, step: ?string, evidence: ?string, reason: ?string,
 *   branch: ?string, commit: ?string, checks: { name: string, status: string, ms: number }[] }} Attempt
 * @typedef {Work & { title: ?string, state: ?string }} Kin
 * @typedef {Task & { body: string, acceptance: string, paths: string[], parent: ?string, blockers: Kin[], parts: Kin[], waiters: Kin[], attempts: Attempt[],
 *   history: { time: string, name: string, vessel_name: string, kind: string, text: string }[] }} Detail
 * @typedef {{ tasks: Task[], links: [number, string, number][], cut: string[], circles: string[] }} Backlog
 */

/** What needs a person comes first. */
const STATES = ["review", "proposed", "set-aside", "held", "ready", "blocked", "deferred", "done", "cancelled"];

/** @type {Backlog} */
export const backlog = { tasks: [], links: [], cut: [], circles: [] };
const dialog = /** @type {HTMLDialogElement} */ (find("#task"));
/** What the backlog was last read for. */
let readFor = "";
/** The task in the dialog. @type {Work | undefined} */
let shown;

/**
 * Reads the tasks again if the filters, the ledger or the clock has changed any.
 * @param {{ digest: string, tasks: Record<string, number> }} fleet
 */
export async function readTasks(fleet) {
  const filters = new URLSearchParams({ text: field("text").value, repo: field("repo").value, ...(field("all").checked && { all: "" }) });
  const wanted = JSON.stringify([`${filters}`, fleet.digest, fleet.tasks]);
  if (wanted === readFor) return;
  readFor = wanted;
  try {
    const [read] = await Promise.all([ask(`tasks.json?${filters}`), readShown()]);
    if (readFor === wanted) Object.assign(backlog, read);
  } catch (error) {
    readFor = "";
    throw error;
  }
}

async function readShown() {
  const work = shown;
  if (!work) return;
  /** @type {?Detail} */
  const detail = await ask(`task.json?${new URLSearchParams({ key: work.key, repo: work.repo ?? "" })}`);
  if (shown !== work) return;
  const parts = detail ? partsOf(detail) : [["gone", null, () => make("p", own(work.key), " is no task here.")]];
  fill(find("#task > div"), /** @type {ReturnType<typeof partsOf>} */ (parts), ([, , draw]) => draw());
  if (detail) fill(find("#task ol"), detail.history, (it) => make("li", make("b", it.kind), " ", make("span.prose", own(it.text)), make("span.dim", " · ", by(it), ", ", ago(it.time))));
  tellTimes();
}

/** @param {string} kind @param {Work} work @param {import("./elements.js").Part[]} parts */
function opener(kind, { key, repo }, ...parts) {
  const button = make(kind, ...parts);
  button.addEventListener("click", () => {
    shown = { key, repo };
    find("#task > div").replaceChildren();
    if (!dialog.open) dialog.showModal();
    readShown().catch(() => find("#task > div").replaceChildren(make("p.dim", "The node does not answer.")));
  });
  return button;
}

/** Each part of the dialog: its name, what it is made from, and how. @param {Detail} it @returns {[string, unknown, () => HTMLElement][]} */
function partsOf(it) {
  /** @type {(name: string, text: string) => [string, unknown, () => HTMLElement][]} */
  const prose = (name, text) => (text ? [[name, text, () => make("div", make("h3", name), make("p.prose", own(text)))]] : []);
  /** @type {(name: string, all: Kin[]) => [string, unknown, () => HTMLElement][]} */
  const kin = (name, all) => {
    const row = (/** @type {Kin} */ other) => make("li", opener("button", other, own(other.key)), " ", other.state && tag(other.state), " ", other.title && own(other.title));
    return all.length ? [[name, all, () => make("div", make("h3", name), make("ul", ...all.map(row)))]] : [];
  };
  const head = () => make("div", make("p.head", make("b", own(it.key)), tag(it.state), ...facts(it)), make("h3", own(it.title)), make("p.dim", ...notes(it)));
  return [
    ["head", [it.key, it.state, it.title, it.priority, it.labels, it.why, it.holder, it.failures, it.assurance], head],
    ...prose("Details", it.body),
    ...prose("Done when", it.acceptance),
    ...prose("Paths", it.paths.join(" ")),
    ...prose("A proposed edit", it.accepted ? (it.proposal?.changes.join("\n") ?? "") : ""),
    ...kin("Part of", it.parent ? [{ key: it.parent, repo: it.repo, title: null, state: null }] : []),
    ...kin("After", it.blockers),
    ...kin("Parts", it.parts),
    ...kin("Blocks", it.waiters),
    ["attempts", it.attempts, () => (it.attempts.length ? make("div", make("h3", "Attempts"), make("ul.attempts", ...it.attempts.map(drawAttempt))) : make("div"))],
    ["history", null, () => make("div", make("h3", "History"), make("ol"))],
  ];
}

/** @param {Attempt} it */
function drawAttempt(it) {
  const words = [it.step, it.evidence ?? it.reason].filter(Boolean).join(" → ");
  const checks = it.checks.map((run) => make("span", tag(run.status), " ", own(run.name), ` ${(run.ms / 1000).toFixed(1)} s`));
  return make(
    "li",
    make("p.head", by(it.holder), tag(it.state), it.assurance && tag(it.assurance), make("span.dim", ago(it.since))),
    make("p.prose", own(words)),
    make("p.head", ...checks, it.commit && make("code", `${it.branch ?? ""} ${it.commit.slice(0, 12)}`)),
  );
}

/** @param {Task} it */
const facts = (it) => [it.assurance && tag(it.assurance), make("span.dim", `P${it.priority}`), ...it.labels.map((label) => make("span.tag", own(label)))];

/** @param {Task} it */
function notes(it) {
  const hasFailed = it.failures > 0 && ["ready", "held"].includes(it.state);
  const all = [
    it.holder && by(it.holder), ...it.why.map(own), hasFailed && `failed ${it.failures} of ${it.max_attempts}`,
    it.accepted && it.proposal && "an edit is proposed", it.repo && !field("repo").value && own(it.repo),
  ];
  return all.filter(Boolean).flatMap((note, at) => (at ? [" · ", note] : [note]));
}

/** @param {Task} it */
const drawCard = (it) =>
  make("li", opener("button.task", it, make("span.head", make("b", own(it.key)), ...facts(it)), make("span.title", own(it.title)), make("span.why.dim", ...notes(it))));

/** @param {Record<string, number>} counts How many there are in each state, whatever the filters. */
export function drawTasks(counts) {
  const vessel = field("vessel").value;
  const fits = (/** @type {Task} */ it) => !vessel || (it.holder?.vessel ?? it.to ?? vessel) === vessel;
  const isFiltered = Boolean(vessel || field("text").value.trim() || field("repo").value);
  const [hasAny, isGraph] = [STATES.some((state) => counts[state] > 0), field("graph").checked];
  const states = STATES.filter((state) => backlog.tasks.some((it) => it.state === state && fits(it)));
  find("#tasks .empty").hidden = hasAny;
  find("#graph").hidden = !isGraph || states.length === 0;
  if (states.length === 0) return void fill(find("#states"), hasAny ? [null] : [], () => make("p.dim", "Nothing matches the filters."));

  const columns = fill(find("#states"), isGraph ? [] : states, (state) => make(`div.${state}`, make("h3"), make("ul"), make("p.dim")));
  columns.forEach(({ children: [head, list, foot] }, at) => {
    const [state, tasks] = [states[at], backlog.tasks.filter((it) => it.state === states[at] && fits(it))];
    fill(head, [isFiltered ? tasks.length : counts[state]], (count) => make("span", tag(state), ` ${count}`));
    fill(list, tasks, drawCard);
    fill(foot, backlog.cut.includes(state) ? [tasks.length] : [], (count) => make("span", `The first ${count}. A filter finds others.`));
  });
  const drawNode = (/** @type {Task} */ it) => opener("button.task", it, make("span.head", make("b", own(it.key)), tag(it.state)), make("span.title", own(it.title)));
  if (isGraph) drawGraph(find("#graph"), backlog.tasks.map((it) => (fits(it) ? it : null)), backlog.links, drawNode);
}

dialog.addEventListener("close", () => (shown = undefined));
