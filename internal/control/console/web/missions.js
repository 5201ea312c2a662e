// The list of Missions.

import { get } from "./api.js";
import { fill, h, show } from "./dom.js";
import { choice, count, field, filters, may, number, succession } from "./parts.js";
import { revokeAllButton } from "./stop.js";
import { Tree } from "./tree.js";
import { watch } from "./watch.js";

const views = { "": "Not ended", suspended: "Suspended", ended: "Ended", all: "All" };

/** @type {Record<string, string>} */
const states = { "": "active,suspended", suspended: "suspended", ended: "revoked,expired,completed,superseded,cascaded", all: "" };

/** @param {Visit} visit */
export function missionsPage({ main, query, caller, signal }) {
  const census = h("p", { class: "muted" });
  const list = h("div", { class: "card flush" });
  const nextView = succession(signal);
  let refresh = () => {};

  /** @param {URLSearchParams} query */
  function apply(query) {
    const [view, text] = [query.get("show") ?? "", query.get("text") ?? ""];
    // A match may lie anywhere in a family, and its parent need not be one.
    const isFlat = text !== "" || view === "suspended" || view === "ended";
    // Whoever searches wants the match, also if it has ended.
    const [level, empty, viewSignal] = [h("div"), h("p", { class: "empty" }), nextView()];
    const tree = new Tree({ state: text && !view ? "" : states[view] }, viewSignal, () => refresh());
    fill(list, level, empty);
    refresh = watch(viewSignal, 2000, async () => {
      const [shown, status] = await Promise.all([tree.draw(level, isFlat ? { text } : { root: "true" }, isFlat), get("status", {}, viewSignal)]);
      show(census, /** @type {Status} */ (status), summary);
      show(empty, shown === 0, (isEmpty) => isEmpty && (view || text
        ? "No Mission fits."
        : ["No Mission is active. Start one with ", h("code", {}, "egress-pep run"), " or ", h("code", {}, "egress-pep mission create"), "."]));
    });
  }

  fill(main,
    h("div", { class: "title" }, h("div", {}, h("h1", {}, "Missions"), census), may(caller, "admin") && revokeAllButton(() => refresh())),
    filters("missions", apply, field("Search", "text", query.get("text") ?? "", "A goal or an id"), choice("Show", "show", views, query.get("show") ?? "")),
    list);
  apply(query);
}

/** @param {Status} status */
function summary({ missions: { active, suspended, ...ended }, gateways }) {
  const over = Object.values(ended).reduce((sum, more) => sum + more, 0);
  return `${number(active)} active, ${number(suspended)} suspended, ${number(over)} ended · ${count(gateways, "gateway")} running`;
}
