// One Mission: its state, what it allows, and what it has done.

import { Problem, get } from "./api.js";
import { chart } from "./chart.js";
import { drawDecisions, isBeingRead } from "./decision.js";
import { fill, h, show } from "./dom.js";
import { badge, card, count, facts, isLive, legs, may, meter, missionLink, moment, place, timeLeft } from "./parts.js";
import { missionButton } from "./stop.js";
import { Tree } from "./tree.js";
import { watch } from "./watch.js";

/** @param {Visit} visit */
export function missionPage({ main, id, caller, signal }) {
  const [title, state, allows, budgets, children] = [h("div", { class: "title" }), h("div"), h("div"), h("div", { class: "budgets" }), h("div")];
  const [plot, decisions] = [h("div", { class: "plot" }), h("ul", { class: "decisions" })];
  const family = h("section", { class: "card flush", hidden: true }, h("h2", {}, "Sub-agents"), children);
  const done = h("div", {}, h("p", { class: "muted" }, "Reading the log…"));
  const recent = h("section", { class: "card flush" }, h("h2", {}, "Latest decisions, with its sub-agents'"), plot, decisions,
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
      fill(main, title, card("What it has done", done), recent,
        h("div", { class: "columns" }, h("div", {}, card("State", state), card("Budgets", budgets)), card("What it allows", allows)), family);
      // This reads the log, so it is asked for less often.
      watch(signal, 10_000, async () => show(done, await get(`missions/${view.id}/receipt`, {}, signal), receipt));
    }
    const { usage: own, inherited_usage: inherited, revisions, description, ...mission } = view;
    const usage = [...own, ...inherited];
    show(title, [mission.state, mission.goal], () => heading(mission, may(caller, "admin"), refresh));
    show(state, mission, standing);
    show(allows, description, () => plainWords(description, revisions));
    show(budgets, usage, () => usage.length > 0 ? usage.map(meter) : h("p", { class: "muted" }, "It has no budget."));
    family.hidden = (await tree.draw(children, { parent: view.id })) === 0;
    const whole = { mission: view.id, descendants: "true" };
    show(plot, await get("decisions/counts", { ...whole, seconds: 3600 }, signal), chart);
    /** @type {DecisionPage} */
    const latest = await get("decisions", { ...whole, order: "newest", limit: 8 }, signal);
    if (!isBeingRead(decisions)) drawDecisions(decisions, latest);
  });
}

/**
 * @param {Mission} mission
 * @param {boolean} mayStop
 * @param {() => void} changed
 */
function heading(mission, mayStop, changed) {
  return [
    h("div", {}, h("h1", { class: "goal" }, mission.goal || "(no goal)"), h("p", { class: "muted" }, h("span", { class: "id" }, mission.id),
      mission.parent && " · a sub-agent, so an agent may have written its goal and grants")),
    mayStop && isLive(mission) && h("div", { class: "actions" },
      missionButton(mission, mission.state === "active" ? "suspend" : "resume", changed), missionButton(mission, "revoke", changed)),
  ];
}

/** @param {Mission} mission */
function standing(mission) {
  return facts([
    ["Goal", mission.goal.length > 60 && mission.goal],
    ["State", [badge(mission.state), " ", mission.cause]],
    ["Expires", isLive(mission) && [moment(mission.expires_at), " (", timeLeft(mission.expires_at), ")"]],
    ["Ended", mission.ended_at && moment(mission.ended_at)],
    ["Project", mission.project],
    ["Labels", Object.entries(mission.labels ?? {}).map((pair) => pair.join("=")).join(", ")],
    ["Legs", legs(mission)],
    ["Taint", mission.tainted ? [badge("tainted"), " by ", mission.tainted_by] : "No untrusted content has come in"],
    ["Acts for", mission.subject],
    ["Approved", [moment(mission.created_at), " by ", mission.approver]],
    ["Parent", mission.parent && missionLink(mission.parent)],
    ["Replaced by", mission.successor && missionLink(mission.successor)],
    ["Address", mission.source],
  ]);
}

/** @param {Receipt} receipt */
function receipt({ writes, reads, tokens, files, refused, partial }) {
  const times = (/** @type {number} */ n) => n > 1 && ` (${count(n, "time")})`;
  const lines = [
    ...writes.slice(0, 10).map(({ text, count: n }) => [text, times(n)]),
    writes.length > 10 && "and " + count(writes.length - 10, "other write"),
    reads > 0 && "Made " + count(reads, "read"),
    tokens > 0 && "Used " + count(tokens, "token"),
    files && `Left ${count(files.changed, "changed file")} and ${count(files.commits, "new commit")} in its copy of the project`,
  ].filter(Boolean);
  const liftable = refused.filter(({ command }) => command).slice(0, 5);
  return [
    lines.length > 0 ? h("ul", {}, lines.map((line) => h("li", {}, line))) : h("p", { class: "muted" }, "Nothing has gone out."),
    liftable.length > 0 && [h("h3", {}, "It wanted more, which these would allow"), h("ul", {}, liftable.map(({ command, count: n }) => h("li", {}, h("code", {}, command), times(n))))],
    partial && h("p", { class: "muted small" }, "The log has more than this sums up."),
  ];
}

/**
 * @param {MissionView["description"]} description
 * @param {MissionView["revisions"]} revisions
 */
function plainWords({ allows, terms }, revisions) {
  return [
    h("p", { class: "muted" }, allows.length > 0 ? "This, and nothing else:" : "It has no grants, so it allows nothing."),
    h("ul", { class: "allows" }, allows.map(({ summary, rules }) => h("li", {}, h("strong", {}, summary), h("ul", {}, rules.map((rule) => h("li", {}, rule)))))),
    facts(terms.map(({ name, text }) => [name, text])),
    revisions.length > 0 && [h("h3", {}, "Added while it ran"), h("ul", {}, revisions.map(({ summary, actor, created_at: at }) => h("li", {}, summary, ", by ", actor, " at ", moment(at))))],
  ];
}
