// What the page's parts share. Text from the ledger only ever becomes text nodes.

/** @typedef {Node | string | null | undefined | false} Part */

const ANSWER_MS_MAX = 10_000;

export const find = (/** @type {string} */ selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
export const field = (/** @type {string} */ name) => /** @type {HTMLInputElement} */ (find(`[name=${name}]`));

/** How far the node's clock is ahead of this browser's. */
let skew = 0;
/** What each item was made from, so that one which has not changed keeps its selection and focus. @type {WeakMap<Element, string>} */
const sources = new WeakMap();

/** @param {string} kind A tag's name, and after dots its classes. @param {Part[]} parts */
export function make(kind, ...parts) {
  const [name, ...classes] = kind.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  element.append(...parts.flatMap((it) => (it ? [it] : [])));
  return element;
}

/** Its direction can't spill into the text around it. @param {string} text */
export const own = (text) => make("bdi", text);
/** @param {string} state One of this program's own words. */
export const tag = (state) => make(`span.tag.${state.replaceAll(" ", "-")}`, state);
/** @param {{ name: string, vessel_name: string }} it */
export const by = (it) => make("span", own(it.name), " on ", own(it.vessel_name));

/** @param {string} time */
export function ago(time) {
  const element = make("time");
  element.title = time;
  return element;
}

export function tellTimes() {
  for (const element of document.querySelectorAll("time")) {
    const seconds = Math.max(0, (Date.now() + skew - Date.parse(element.title)) / 1000);
    const [size, unit] = seconds < 120 ? [1, "s"] : seconds < 7200 ? [60, "min"] : seconds < 172_800 ? [3600, "h"] : [86_400, "days"];
    const text = `${Math.floor(seconds / size)} ${unit} ago`;
    if (element.textContent !== text) element.textContent = text;
  }
}

/** The node wants its secret. */
export class LoggedOut extends Error {}

/** Keeps the secret that a link has brought, and takes it out of the address. */
export function logIn() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const secret = fields.get("secret");
  if (!secret) return;
  localStorage.setItem("secret", secret);
  fields.delete("secret");
  history.replaceState(null, "", `#${fields}`);
}

/** @param {string} path */
export async function ask(path) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(localStorage.getItem("secret") ?? "")}` };
  const answer = await fetch(path, { headers, signal: AbortSignal.timeout(ANSWER_MS_MAX) });
  if (answer.status === 401) throw new LoggedOut();
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

/**
 * @template T @param {Element} list @param {T[]} items @param {(item: T) => HTMLElement} draw
 * @param {(item: T) => string} [name] What an item keeps its element by.
 */
export function fill(list, items, draw, name = JSON.stringify) {
  const old = new Map([...list.children].map((it) => [sources.get(it), it]));
  const elements = items.map((item) => {
    const source = name(item);
    const element = old.get(source) ?? draw(item);
    old.delete(source);
    sources.set(element, source);
    return /** @type {HTMLElement} */ (element);
  });
  const kept = /** @type {Set<Element>} */ (new Set(elements));
  [...list.children].filter((it) => !kept.has(it)).forEach((it) => it.remove());
  let next = list.firstElementChild;
  for (const element of elements) {
    if (element === next) next = element.nextElementSibling;
    else list.insertBefore(element, next);
  }
  return elements;
}

/** @param {string} now The node's time of day. */
export function setClock(now) {
  skew = Date.parse(now) - Date.now();
}
