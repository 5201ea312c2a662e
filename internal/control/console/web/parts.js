// The small pieces that several pages show.

import { now, search } from "./api.js";
import { h } from "./dom.js";

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/**
 * @param {number} value
 * @param {string} noun
 */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {string | number} at */
export function clock(at) {
  const time = new Date(at);
  const isToday = time.toDateString() === new Date(now()).toDateString();
  return (isToday ? "" : time.toLocaleDateString("en", { month: "short", day: "numeric" }) + " ") + time.toLocaleTimeString("en-GB");
}

/** @param {string} at */
export const moment = (at) => h("time", { datetime: at, title: new Date(at).toString() }, clock(at));

/** @param {string} until */
function remaining(until) {
  const seconds = Math.max(0, Math.round((Date.parse(until) - now()) / 1000));
  const parts = [`${Math.floor(seconds / 86400)}d`, `${Math.floor(seconds / 3600) % 24}h`, `${Math.floor(seconds / 60) % 60}m`, `${seconds % 60}s`];
  const first = parts.findIndex((part) => !part.startsWith("0"));
  return first < 0 ? "no time left" : parts.slice(first, first + 2).join(" ") + " left";
}

/** @param {string} until */
export const timeLeft = (until) => h("time", { datetime: until, class: "left" }, remaining(until));

setInterval(() => {
  for (const time of document.querySelectorAll("time.left")) time.textContent = remaining(time.getAttribute("datetime") ?? "");
}, 1000);

/** @type {Record<string, string>} */
const tones = {
  active: "good", permitted: "good", approved: "good", intact: "good", mediated: "good", blocked: "good",
  suspended: "warn", pending: "warn", tainted: "warn", held: "warn", "not mediated": "warn",
  cut: "warn", failed: "bad", "not sent": "bad", revoked: "bad", cascaded: "bad", refused: "bad", denied: "bad", broken: "bad",
};

/** @param {string} word */
export const badge = (word) => h("span", { class: "badge " + (tones[word] ?? "plain") }, word);

/**
 * Links within the console only, so that no text of an agent's leads anywhere.
 * @param {string} page
 * @param {string} [id]
 * @param {Query} [query]
 */
export const place = (page, id = "", query = {}) => "#/" + page + (id && "/" + encodeURIComponent(id)) + search(query);

/** @param {string} id */
export const shortID = (id) => id.slice(0, 12);

/** @param {string} id */
export const missionLink = (id) => h("a", { class: "id", href: place("missions", id), title: id }, shortID(id));

/** @param {Mission} mission */
export const isLive = (mission) => mission.state === "active" || mission.state === "suspended";

/**
 * The API decides. This only keeps a button that would be refused off the page.
 * @param {Caller} caller
 * @param {Role} role
 */
export function may(caller, role) {
  const order = ["viewer", "approver", "admin"];
  return order.indexOf(caller.role) >= order.indexOf(role);
}

const legWords = { private_data: "private data", untrusted_input: "untrusted input", external_comm: "external comm" };

/** @param {Mission} mission */
export function legs(mission) {
  return h("span", { class: "legs" }, Object.entries(legWords).map(([leg, words]) => {
    const held = mission.legs.includes(leg);
    return h("span", { class: held ? "leg held" : "leg" }, !held && h("span", { class: "unseen" }, "not: "), words);
  }));
}

/** @param {Usage} usage */
export function meter({ name, used, limit, mission_id: owner }) {
  const label = (owner ? "an ancestor's " : "") + name.replace(/^budget\./, "").replace(/^max_calls/, "calls").replace(/^token_budget/, "tokens").replace(/^(egress|name)_bytes/, "$1 bytes");
  const isLarge = limit >= 1e5;
  const short = new Intl.NumberFormat("en", isLarge ? { notation: "compact", maximumSignificantDigits: 3 } : {});
  return h("div", { class: used >= limit ? "meter spent" : "meter" },
    h("span", {}, label), h("span", { title: `${number(used)} of ${number(limit)}` }, 
      `${short.format(used)} of ${short.format(limit)}` + (isLarge ? `, ${short.format(Math.max(0, limit - used))} left` : "")),
    h("progress", { value: limit === 0 ? 1 : used, max: Math.max(limit, 1), "aria-label": label }));
}

/** @param {[string, Child][]} rows A row with nothing to say is left out. */
export const facts = (rows) => h("dl", { class: "facts" }, rows.map(([name, value]) => value ? [h("dt", {}, name), h("dd", {}, value)] : null));

/**
 * @param {string} title
 * @param {Child[]} content
 */
export const card = (title, ...content) => h("section", { class: "card" }, h("h2", {}, title), content);

/**
 * @param {string} label
 * @param {string} name
 * @param {Record<string, string>} choices The words for each value.
 * @param {string} chosen
 */
export function choice(label, name, choices, chosen) {
  return h("label", {}, label, h("select", { name }, Object.entries(choices).map(([value, words]) => h("option", { value, selected: value === chosen }, words))));
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string} value
 * @param {string} placeholder
 */
export function field(label, name, value, placeholder) {
  return h("label", { class: "wide" }, label, h("input", { type: "search", name, value, placeholder, maxlength: 255, autocomplete: "off", autocapitalize: "off", spellcheck: "false" }));
}

/**
 * Returns a form whose values live in the page's address, so that a view can be shared.
 * @param {string} page
 * @param {(query: URLSearchParams) => void} apply
 * @param {Child[]} controls
 */
export function filters(page, apply, ...controls) {
  const form = h("form", { class: "filters", role: "search", change: changed, submit: changed }, controls, h("button", { hidden: true }));
  /** @param {Event} event */
  function changed(event) {
    event.preventDefault();
    const query = Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()]));
    if (location.hash === place(page, "", query)) return;
    history.replaceState(null, "", place(page, "", query));
    apply(new URLSearchParams(search(query)));
  }
  // Emptying a search field by its own button is not a change.
  form.addEventListener("input", (event) => event.target instanceof HTMLInputElement && event.target.value === "" && changed(event));
  return form;
}

/**
 * Returns a function that ends the last signal which it gave, and gives a new one.
 * @param {AbortSignal} outer
 */
export function succession(outer) {
  let current = new AbortController();
  outer.addEventListener("abort", () => current.abort());
  return () => {
    current.abort();
    current = new AbortController();
    return current.signal;
  };
}
