// The inbox of requests that wait for a person.

import { get } from "./api.js";
import { arrange, fill, h, show } from "./dom.js";
import { badge, missionLink, moment, place, shortID, timeLeft } from "./parts.js";
import { watch } from "./watch.js";

const inboxSize = 100;

/** @param {Visit} visit */
export function approvalsPage({ main, signal }) {
  const [waiting, answered, note] = [h("ul", { class: "approvals" }), h("ul", { class: "approvals" }), h("p", { class: "empty" })];
  const usable = h("ul", { class: "approvals" });
  const unused = h("section", { class: "card flush", hidden: true }, h("h2", {}, "Approved, and not used yet"), usable);
  const past = h("section", { class: "card flush", hidden: true }, h("h2", {}, "Answered or ended"), answered);
  fill(main,
    h("div", { class: "title" }, h("div", {}, h("h1", {}, "Approvals"), h("p", { class: "muted" }, "Requests that leave only if a person says so, oldest first"))),
    h("div", { class: "card flush" }, waiting, note), unused, past);
  watch(signal, 1000, async () => {
    // Oldest first, so that a new request never moves one that is about to be opened.
    /** @type {[ApprovalPage, ApprovalPage, ApprovalPage]} */
    const [open, approved, closed] = await Promise.all([
      get("approvals", { state: "pending", limit: inboxSize }, signal),
      get("approvals", { state: "approved", limit: 1000 }, signal),
      get("approvals", { state: "denied,used,expired,cancelled", order: "newest", limit: 10 }, signal),
    ]);
    draw(waiting, open.approvals);
    draw(usable, approved.approvals);
    unused.hidden = approved.approvals.length === 0;
    draw(answered, closed.approvals);
    past.hidden = closed.approvals.length === 0;
    show(note, open.next ? `More wait behind these ${inboxSize}.` : open.approvals.length === 0 ? "Nothing waits for you." : "", (words) => words);
  });
}

/**
 * @param {HTMLElement} list
 * @param {Approval[]} approvals
 */
function draw(list, approvals) {
  for (const [at, item] of arrange(list, approvals.map(({ id }) => id)).entries()) show(item, approvals[at], row);
}

/**
 * Says whether the agent still waits, which it stops doing long before the approval lapses.
 * @param {Approval} approval
 */
export function patience({ waiting, waits_until: until, expires_at: expiry }) {
  if (!waiting || !until) return ["The agent has stopped waiting. A yes is for its next try, with ", timeLeft(expiry)];
  return [waiting > 1 ? `${waiting} like requests wait, with ` : "The agent waits, with ", timeLeft(until)];
}

/** @param {Approval} approval */
function row(approval) {
  const isPending = approval.state === "pending";
  return [
    h("div", {},
      approval.summary && h("div", {}, h("strong", {}, approval.summary)),
      h("a", { class: "request", href: place("approvals", approval.id) }, h("b", {}, approval.method), " ", h("span", { class: "url" }, approval.origin, approval.path)),
      approval.bound && h("div", { class: "url" }, approval.bound),
      h("div", { class: "small" }, "Asked because ", approval.why),
      isPending && approval.denied_before && h("div", { class: "caution small" }, "Such a request was just denied."),
      h("div", { class: "muted small" }, moment(approval.created_at), " · ", h("span", { class: "id" }, shortID(approval.id)), " · ", missionLink(approval.mission_id))),
    h("div", { class: "state" }, badge(approval.state), h("div", { class: "muted small" }, isPending ? patience(approval) : approval.decided_by && "by " + approval.decided_by)),
  ];
}
