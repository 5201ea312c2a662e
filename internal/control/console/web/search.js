// One search for all that people are given to look up: an id of any kind, a goal, or a host.

import { Problem, explain, get } from "./api.js";
import { drawDecisions } from "./decision.js";
import { fill, h } from "./dom.js";
import { Tree } from "./tree.js";

/** @param {Visit} visit */
export async function searchPage({ main, query, signal }) {
  const text = query.get("for") ?? "";
  const [note, missions, decisions] = [h("p", { class: "empty" }, "Searching…"), h("div"), h("ul", { class: "decisions" })];
  const section = (/** @type {string} */ title, /** @type {Child} */ list) => h("section", { class: "card flush", hidden: true }, h("h2", {}, title), list);
  const [missionsCard, decisionsCard] = [section("Missions", missions), section("Latest decisions", decisions)];
  fill(main, h("div", { class: "title" }, h("h1", {}, "Search for ", text)), missionsCard, decisionsCard, note);
  if (/^(apr|evl)_\w+$/.test(text)) return location.replace((text.startsWith("apr_") ? "#/approvals/" : "#/decisions/") + text);
  /** @type {Tree} */
  const tree = new Tree({}, signal, () => tree.draw(missions, { text }, true));
  try {
    missionsCard.hidden = text === "" || (await tree.draw(missions, { text }, true)) === 0;
    // Asking for counts has the gateway index its log.
    await get("decisions/counts", {}, signal);
    /** @type {DecisionPage} */
    const page = /^\S+$/.test(text) ? await get("decisions", { host: text, order: "newest", limit: 20 }, signal) : { records: [] };
    drawDecisions(decisions, page);
    decisionsCard.hidden = page.records.length === 0;
    fill(note, missionsCard.hidden && decisionsCard.hidden && "No Mission has that id or goal, and no recent decision that host.");
  } catch (error) {
    if (error instanceof Problem) fill(note, explain(error));
  }
}
