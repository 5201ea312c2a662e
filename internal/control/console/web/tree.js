// Draws Missions as a tree. Each level is read a page at a time, and only while it is open.

import { get } from "./api.js";
import { arrange, fill, h, show } from "./dom.js";
import { badge, count, isLive, legs, meter, missionLink, moment, number, place, shortID, timeLeft } from "./parts.js";

const pageSize = 25;
// This many parents start open. Each costs a request at every refresh.
const openAtFirst = 8;
const metersInRow = 2;

export class Tree {
  /**
   * @param {Query} filter Holds for every level.
   * @param {AbortSignal} signal
   * @param {() => void} changed Asks for a refresh.
   */
  constructor(filter, signal, changed) {
    this.filter = filter;
    this.signal = signal;
    this.changed = changed;
    /** @type {Map<string, boolean>} */
    this.open = new Map();
    /** @type {WeakMap<Element, string[]>} Where each level's pages start, up to the one on show. */
    this.trails = new WeakMap();
    /** @type {Map<string, MissionView>} A Mission's limits change only with its revision. */
    this.views = new Map();
    /** @type {Record<string, Activity>} */
    this.activity = {};
  }

  /**
   * Brings a level up to date, with all that is open below it, and returns its length.
   * @param {Element} level
   * @param {Query} scope
   * @param {boolean} [isFlat] Leaves children out, for the results of a search.
   * @returns {Promise<number>}
   */
  async draw(level, scope, isFlat = false) {
    const trail = this.trails.get(level) ?? [];
    this.trails.set(level, trail);
    const after = trail.at(-1);
    /** @type {MissionPage} */
    const page = await get("missions", { ...this.filter, ...scope, order: "newest", limit: pageSize, after }, this.signal);
    // An older page that has emptied must not pass for a list with nothing in it.
    if (after && after === trail.at(-1) && page.missions.length === 0) trail.pop();
    if (after !== trail.at(-1)) return this.draw(level, scope, isFlat);
    if (!level.firstChild) level.append(h("ul", { class: "tree" }), h("div", { class: "pager" }));
    const items = arrange(/** @type {HTMLElement} */ (level.children[0]), page.missions.map((mission) => mission.id));
    show(level.children[1], { next: page.next, depth: trail.length }, ({ next, depth }) => [
      depth > 0 && h("button", { click: () => (trail.pop(), this.changed()) }, "Newer"),
      next && h("button", { click: () => (trail.length === depth && trail.push(next), this.changed()) }, "Older"),
    ]);
    const ids = page.missions.map((mission) => mission.id).join(",");
    if (ids) Object.assign(this.activity, await get("decisions/activity", { missions: ids }, this.signal));
    await Promise.all(page.missions.map((mission, at) => this.drawItem(items[at], mission, isFlat)));
    return page.missions.length;
  }

  /**
   * @param {Element} item
   * @param {ListedMission} mission
   * @param {boolean} isFlat
   */
  async drawItem(item, mission, isFlat) {
    const hasChildren = mission.children > 0 && !isFlat;
    if (hasChildren && !this.open.has(mission.id)) this.open.set(mission.id, this.open.size < openAtFirst);
    const isOpen = hasChildren && this.open.get(mission.id) === true;
    if (!item.firstChild) item.append(h("div", { class: "mission" }), h("div", { class: "children" }));
    const [row, children] = item.children;
    const drawRow = () => show(row, { mission, isOpen, revision: this.views.get(mission.id)?.revision, activity: this.activity[mission.id] }, () => this.row(mission, hasChildren, isOpen, isFlat));
    drawRow();
    if (!isOpen) fill(children);
    await Promise.all([isOpen && this.draw(children, { parent: mission.id }), this.views.get(mission.id)?.revision === mission.revision || this.learnLimits(mission.id).then(drawRow)]);
  }

  /** @param {string} id */
  async learnLimits(id) {
    this.views.set(id, await get("missions/" + id, {}, this.signal));
  }

  /**
   * @param {ListedMission} mission
   * @param {boolean} hasChildren
   * @param {boolean} isOpen
   * @param {boolean} isFlat
   */
  row(mission, hasChildren, isOpen, isFlat) {
    const toggle = () => (this.open.set(mission.id, !isOpen), this.changed());
    return [
      h("div", { class: "who" },
        h("a", { class: "goal", href: place("missions", mission.id) }, mission.goal || "(no goal)"),
        h("div", { class: "muted small" }, h("span", { class: "id" }, shortID(mission.id)), " · for ", mission.subject,
          isFlat && mission.parent && [" · a child of ", missionLink(mission.parent)]),
        h("div", { class: "small" }, doings(this.activity[mission.id], mission.children > 0)),
        hasChildren && h("button", { class: "quiet toggle", "aria-expanded": String(isOpen), click: toggle }, count(mission.children, "sub-agent"))),
      h("div", { class: "state" }, badge(mission.state), h("div", { class: "muted small" }, isLive(mission) ? [mission.state === "suspended" && [mission.cause, "; "], timeLeft(mission.expires_at)] : [mission.cause, mission.ended_at && [", at ", moment(mission.ended_at)]])),
      h("div", { class: "risk" }, legs(mission), h("div", { class: "small" }, mission.tainted ? [badge("tainted"), " by ", mission.tainted_by] : h("span", { class: "muted" }, "Not tainted"))),
      h("div", { class: "budgets" }, this.budgets(mission)),
    ];
  }

  /** @param {ListedMission} mission */
  budgets(mission) {
    const view = this.views.get(mission.id);
    if (!view) return null;
    const limits = view.usage;
    const share = (/** @type {Usage} */ usage) => (usage.limit === 0 ? 1 : usage.used / usage.limit);
    const fullest = limits.map((usage) => ({ ...usage, used: mission.used[usage.name] ?? 0 })).sort((a, b) => share(b) - share(a));
    const rest = fullest.length - metersInRow;
    return [fullest.slice(0, metersInRow).map(meter), h("div", { class: "muted small" }, rest > 0 ? `and ${rest} more` : view.inherited_usage.length > 0 ? "Its ancestors' budgets bind it" : limits.length === 0 && "No budget")];
  }
}

/**
 * @param {Activity | undefined} activity
 * @param {boolean} hasChildren
 */
function doings(activity, hasChildren) {
  if (!activity?.last_at) return h("span", { class: "muted" }, "No request yet");
  return [
    h("span", { class: activity.refused > 0 ? "reason" : "muted" }, `${number(activity.refused)} refused`),
    h("span", { class: "muted" }, `, ${number(activity.permitted)} permitted`, hasChildren && " with its sub-agents", " · last at ", moment(activity.last_at)),
  ];
}
