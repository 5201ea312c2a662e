// One Mission: its state, what it allows, and what it has done.

import { Problem, get } from "./api.js";
import { chart } from "./chart.js";
import { drawDecisions } from "./decision.js";
import { fill, h, show } from "./dom.js";
import { badge, card, facts, isLive, legs, may, meter, missionLink, moment, place, timeLeft } from "./parts.js";
import { missionButton } from "./stop.js";
import { Tree } from "./tree.js";
import { watch } from "./watch.js";

/** @param {Visit} visit */
export function missionPage({ main, id, caller, signal }) {
  const [title, state, allows, budgets, children] = [h("div", { class: "title" }), h("div"), h("div"), h("div", { class: "budgets" }), h("div")];
  const [plot, decisions] = [h("div", { class: "plot" }), h("ul", { class: "decisions" })];
  const family = h("section", { class: "card flush", hidden: true }, h("h2", {}, "Sub-agents"), children);
  const recent = h("section", { class: "card flush" }, h("h2", {}, "Latest decisions"), plot, decisions,
    h("p", { class: "pager" }, h("a", { href: place("decisions", "", { mission: id }) }, "All decisions of this Mission")));
  const tree = new Tree({}, signal, () => refresh());

  const refresh = watch(signal, 2000, async () => {
    /** @type {MissionView} */
    let view;
    try {
      view = await get("missions/" + id, {}, signal);
    } catch (error) {
      if (!(error instanceof Problem && error.status === 404)) throw error;
      return fill(main, h("h1", {}, "There is no such Mission"), h("p", { class: "id" }, id));
    }
    if (!title.isConnected) {
      fill(main, title, h("div", { class: "columns" }, h("div", {}, card("State", state), card("Budgets", budgets)), card("What it allows", allows)), family, recent);
    }
    const { usage, description, ...mission } = view;
    show(title, [mission.state, mission.goal], () => heading(mission, may(caller, "admin"), refresh));
    show(state, mission, standing);
    show(allows, description, plainWords);
    show(budgets, usage, () => usage.length > 0 ? usage.map(meter) : h("p", { class: "muted" }, "It has no budget."));
    family.hidden = (await tree.draw(children, { parent: id })) === 0;
    show(plot, await get("decisions/counts", { mission: id, seconds: 3600 }, signal), chart);
    drawDecisions(decisions, await get("decisions", { mission: id, order: "newest", limit: 8 }, signal));
  });
}

/**
 * @param {Mission} mission
 * @param {boolean} mayStop
 * @param {() => void} changed
 */
function heading(mission, mayStop, changed) {
  return [
    h("div", {}, h("h1", {}, mission.goal || "(no goal)"), h("p", { class: "muted" }, h("span", { class: "id" }, mission.id),
      mission.parent && " · a sub-agent, so an agent may have written its goal and grants")),
    mayStop && isLive(mission) && h("div", { class: "actions" },
      missionButton(mission, mission.state === "active" ? "suspend" : "resume", changed), missionButton(mission, "revoke", changed)),
  ];
}

/** @param {Mission} mission */
function standing(mission) {
  return facts([
    ["State", [badge(mission.state), " ", mission.cause]],
    ["Expires", isLive(mission) && [moment(mission.expires_at), " (", timeLeft(mission.expires_at), ")"]],
    ["Legs", legs(mission)],
    ["Taint", mission.tainted ? [badge("tainted"), " by ", mission.tainted_by] : "No untrusted content has come in"],
    ["Acts for", mission.subject],
    ["Approved", [moment(mission.created_at), " by ", mission.approver]],
    ["Parent", mission.parent && missionLink(mission.parent)],
    ["Replaced by", mission.successor && missionLink(mission.successor)],
    ["Address", mission.source],
  ]);
}

/** @param {MissionView["description"]} description */
function plainWords({ allows, terms }) {
  return [
    h("p", { class: "muted" }, allows.length > 0 ? "This, and nothing else:" : "It has no grants, so it allows nothing."),
    h("ul", { class: "allows" }, allows.map(({ summary, rules }) => h("li", {}, h("strong", {}, summary), h("ul", {}, rules.map((rule) => h("li", {}, rule)))))),
    facts(terms.map(({ name, text }) => [name, text])),
  ];
}
