// Signs in, and opens the page that the address names.

import { get } from "./api.js";
import { approvalPage } from "./approval.js";
import { approvalsPage } from "./approvals.js";
import { auditPage } from "./audit.js";
import { decisionsPage, recordPage } from "./decisions.js";
import { fill, h, part } from "./dom.js";
import { missionPage } from "./mission.js";
import { missionsPage } from "./missions.js";
import { place, succession } from "./parts.js";
import { searchPage } from "./search.js";
import { signIn, signOut } from "./session.js";
import { watch } from "./watch.js";

/** @type {Map<string, {title: string, list: (visit: Visit) => void, one?: (visit: Visit) => void}>} */
const pages = new Map([
  ["missions", { title: "Missions", list: missionsPage, one: missionPage }],
  ["decisions", { title: "Decisions", list: decisionsPage, one: recordPage }],
  ["approvals", { title: "Approvals", list: approvalsPage, one: approvalPage }],
  ["search", { title: "Search", list: searchPage }],
  ["audit", { title: "Audit", list: auditPage }],
]);

let title = "";
let waiting = 0;

function setTitle() {
  document.title = (waiting > 0 ? `(${waiting}) ` : "") + title + " · egress-pep";
}

/**
 * @param {Caller} caller
 * @param {AbortSignal} signal
 */
function open(caller, signal) {
  // An id goes into the API's paths, so it has no character that could change one.
  const [, name = "missions", id = "", query = ""] = /^#\/(\w+)(?:\/([\w-]+))?(?:\?(.*))?$/.exec(location.hash) ?? [];
  const page = pages.get(name);
  const main = part("main");
  for (const link of document.querySelectorAll("nav a")) link.setAttribute("aria-current", link.getAttribute("href") === "#/" + name ? "page" : "false");
  title = page?.title ?? "Not found";
  setTitle();
  // A dialog is about the page that it was opened on.
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  fill(main, !page && h("h1", {}, "There is no such page"));
  (id ? page?.one ?? page?.list : page?.list)?.({ main, id, query: new URLSearchParams(query), caller, signal });
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
}

/**
 * Shows the console until the token is no longer good, and returns why.
 * @param {Caller} caller
 */
async function work(caller) {
  const session = new AbortController();
  const nextVisit = succession(session.signal);
  part("nav").hidden = part("#find").hidden = false;
  fill(part("#caller"), h("span", {}, caller.name, " ", h("span", { class: "muted" }, `(${caller.role})`)), h("button", { class: "quiet", click: signOut }, "Sign out"));
  addEventListener("hashchange", () => open(caller, nextVisit()), { signal: session.signal });
  open(caller, nextVisit());
  watch(session.signal, 2000, async () => {
    waiting = /** @type {Status} */ (await get("status", {}, session.signal)).pending_approvals;
    fill(part("#waiting"), String(waiting), h("span", { class: "unseen" }, " waiting"));
    part("#waiting").hidden = waiting === 0;
    setTitle();
  });
  /** @type {CustomEvent<string>} */
  const end = await new Promise((resolve) => addEventListener("signedout", (event) => resolve(/** @type {CustomEvent} */ (event)), { once: true }));
  session.abort();
  part("nav").hidden = part("#find").hidden = true;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  fill(part("#caller"));
  return end.detail;
}

part("#find").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = place("search", "", { for: /** @type {HTMLInputElement} */ (part("#find input")).value.trim() });
});

for (let why = ""; ; ) {
  [title, waiting] = ["Sign in", 0];
  setTitle();
  why = await work(await signIn(part("main"), why));
}
