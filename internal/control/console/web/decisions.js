// The live list of decisions, with its filters and its chart.

import { get } from "./api.js";
import { chart } from "./chart.js";
import { drawDecisions } from "./decision.js";
import { fill, h, show } from "./dom.js";
import { choice, field, filters, place, succession } from "./parts.js";
import { watch } from "./watch.js";

const pageSize = 50;
const outcomes = { "": "Any", permit: "Permitted", deny: "Refused" };
const spans = { "": "15 minutes", 3600: "Hour", 86400: "Day", 604800: "Week" };

/** @param {Visit} visit */
export function decisionsPage({ main, query, signal }) {
  const [plot, list, empty, pager] = [h("div", { class: "card" }), h("ul", { class: "decisions" }), h("p", { class: "empty" }), h("div", { class: "pager" })];
  const [note, pause, known] = [h("p", { class: "muted" }), h("div"), h("datalist", { id: "missions" })];
  const nextView = succession(signal);
  let isLive = true;
  let isDue = true;
  /** @type {string[]} Where the pages start, up to the one on show. */
  let trail = [];
  let refresh = () => {};

  /**
   * @param {boolean} live
   * @param {string[]} [pages] Where to go. By default the list stays as it is.
   */
  function go(live, pages) {
    [isLive, isDue, trail] = [live, pages !== undefined, pages ?? trail];
    show(pause, isLive, () => h("button", { click: () => (isLive ? go(false) : go(true, [])) }, isLive ? "Pause" : "Go live"));
    if (pages && location.hash.startsWith("#/decisions/")) history.replaceState(null, "", listAddress);
    refresh();
  }

  /** @param {URLSearchParams} query */
  function apply(query) {
    const filter = Object.fromEntries(["mission", "outcome", "host"].map((name) => [name, query.get(name) ?? ""]));
    const viewSignal = nextView();
    refresh = () => {};
    go(true, []);
    refresh = watch(viewSignal, 1000, async () => {
      if (!isLive && !isDue) return;
      // The counts come first: asking for them has the gateway index the log for the search below.
      /** @type {Counts} */
      const counts = await get("decisions/counts", { ...filter, seconds: query.get("seconds") ?? 900 }, viewSignal);
      if (isLive || isDue) {
        show(plot, counts, chart);
        const pages = trail;
        /** @type {DecisionPage} */
        const page = await get("decisions", { ...filter, order: "newest", limit: pageSize, after: pages.at(-1) }, viewSignal);
        if (pages === trail && (isLive || isDue)) draw(page, counts.reading);
      }
    });
  }

  /**
   * @param {DecisionPage} page
   * @param {boolean} isReading
   */
  function draw(page, isReading) {
    isDue = false;
    drawDecisions(list, page);
    show(note, page.node, (node) => "Every request and DNS query, newest first" + (node ? ", from all nodes" : ""));
    show(empty, page.records.length > 0 ? "" : isReading ? "Searching…" : page.next ? "None among these. There are older records." : "No decision fits.", (words) => words);
    show(pager, [page.next, trail], () => [
      trail.length > 0 && h("button", { click: () => go(trail.length === 1, trail.slice(0, -1)) }, "Newer"),
      page.next && h("button", { click: () => isDue || go(false, [...trail, page.next ?? ""]) }, "Older"),
    ]);
  }

  // A row that someone reads must not slide away, and the page's address is then the row's.
  let listAddress = location.hash;
  list.addEventListener("toggle", ({ target }) => {
    if (!(target instanceof HTMLDetailsElement) || !target.dataset.address || signal.aborted) return;
    if (!location.hash.startsWith("#/decisions/")) listAddress = location.hash;
    history.replaceState(null, "", target.open ? target.dataset.address : listAddress);
    if (target.open && isLive) go(false);
  }, true);
  const mission = field("Mission", "mission", query.get("mission") ?? "", "Its id");
  mission.lastElementChild?.setAttribute("list", "missions");
  fill(main,
    h("div", { class: "title" }, h("div", {}, h("h1", {}, "Decisions"), note), pause),
    filters("decisions", apply, mission, known, field("Host", "host", query.get("host") ?? "", "api.example.com"),
      choice("Outcome", "outcome", outcomes, query.get("outcome") ?? ""), choice("Chart", "seconds", spans, query.get("seconds") ?? "")),
    plot, h("div", { class: "card flush" }, list, empty, pager));
  apply(query);
  get("missions", { order: "newest", limit: 50 }, signal).then(
    (page) => fill(known, /** @type {MissionPage} */ (page).missions.map(({ id, goal }) => h("option", { value: id }, goal))),
    () => {}); // the field works without its suggestions
}

/**
 * Shows one request, by its evaluation's id, or one record, by its number.
 * @param {Visit} visit
 */
export function recordPage({ main, id, signal }) {
  const [list, note] = [h("ul", { class: "decisions" }), h("p", { class: "empty" }, "Searching…")];
  fill(main, h("div", { class: "title" }, h("h1", {}, "A decision"), h("a", { href: place("decisions") }, "All decisions")), h("div", { class: "card flush" }, list, note));
  const isNumber = /^\d+$/.test(id);
  /** @type {Query} */
  const query = isNumber ? { order: "newest", after: Number(id) + 1, limit: 1 } : { order: "newest", evaluation_id: id };
  let isSettled = false;
  const again = watch(signal, 1000, async () => {
    if (isSettled) return;
    /** @type {DecisionPage} */
    const page = await get("decisions", query, signal);
    const records = page.records.filter(({ seq }) => !isNumber || seq === Number(id));
    // One call reads only so far back.
    if (records.length === 0 && page.next && !isNumber) return (query.after = page.next), again();
    isSettled = records.every(({ outcome, result, record }) => outcome !== "permit" || result || !record.grant);
    drawDecisions(list, { ...page, records });
    list.querySelector("details")?.setAttribute("open", "");
    fill(note, records.length === 0 && "The log has no such decision.");
  });
}
