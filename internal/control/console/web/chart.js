// Draws decisions over time, as stacked bars.

import { h, svg } from "./dom.js";
import { clock, number } from "./parts.js";

const height = 100;

/** @param {Counts} counts */
export function chart({ from, step_seconds: step, permit, deny, reading, known_since: knownSince }) {
  const sum = (/** @type {number[]} */ values) => number(values.reduce((total, more) => total + more, 0));
  const startOf = (/** @type {number} */ bucket) => Date.parse(from) + bucket * step * 1000;
  const peak = Math.max(...permit.map((value, at) => value + deny[at]));
  // One refusal among thousands of permits must still show.
  const scaled = (/** @type {number} */ value) => (value === 0 ? 0 : Math.max(3, (value / peak) * (height - 3)));
  const bars = permit.map((permitted, at) => {
    const [low, high] = [scaled(deny[at]), scaled(permitted)];
    return svg("g", {},
      svg("title", {}, `${clock(startOf(at))}: ${number(permitted)} permitted, ${number(deny[at])} refused`),
      svg("rect", { class: "deny", x: at + 0.1, width: 0.8, y: height - low, height: low }),
      svg("rect", { class: "permit", x: at + 0.1, width: 0.8, y: height - low - high, height: high }));
  });
  const isPartial = knownSince !== undefined && Date.parse(knownSince) > Date.parse(from);
  return [
    h("div", { class: "legend small" },
      h("span", { class: "key permit" }, h("b", {}, sum(permit)), " permitted"), h("span", { class: "key deny" }, h("b", {}, sum(deny)), " refused"),
      h("span", { class: "muted" }, isPartial ? `Counted since ${clock(knownSince)}${reading ? "; reading on…" : ""}` : `At most ${number(peak)} in ${span(step)}`)),
    svg("svg", { class: "chart", viewBox: `0 0 ${permit.length} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": "Decisions over time" }, bars),
    h("div", { class: "axis muted small" }, h("span", {}, clock(startOf(0))), h("span", {}, clock(startOf(permit.length / 2))), h("span", {}, "now")),
  ];
}

/** @param {number} seconds */
const span = (seconds) => (seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`);
