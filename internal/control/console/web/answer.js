// The answers that a held request can be given, and what became of one.

import { deliberate, h } from "./dom.js";
import { badge, may, timeLeft } from "./parts.js";

/**
 * Each button says all that it grants.
 * @param {ApprovalView} view
 * @param {Caller} caller
 * @param {Decide} decide
 */
export function choices(view, caller, decide) {
  const isAdmin = may(caller, "admin");
  const what = view.ungranted !== "url" ? "this" : ["GET", "HEAD"].includes(view.method) ? "this URL and query, with any headers," : "this URL with these values";
  /** @type {[boolean | undefined, string, Query][]} */
  const wider = [
    [view.for_mission, `Allow ${what} for the Mission`, { for: "mission" }],
    [view.for_mission && view.for_project, `Allow ${what} in the project, always`, { for: "project" }],
    [view.for_host, "Allow any read of the host for the Mission", { for: "mission", whole_host: "true" }],
    [view.for_host && view.for_project, "Allow any read of the host in the project, always", { for: "project", whole_host: "true" }],
  ];
  return [
    view.names_host && h("p", { class: "caution" }, "Approving also lets this Mission's later reads of ", h("b", { class: "url" }, view.names_host), " pass without asking."),
    h("div", { class: "answers" },
      h("div", { class: "actions" },
        h("button", { class: "danger", click: deliberate(() => decide("deny")) }, "Deny"),
        isAdmin && h("button", { class: "danger", click: deliberate(() => decide("deny", {}, true)) }, "Deny and suspend")),
      h("div", { class: "actions" },
        h("button", { class: "primary", click: deliberate(() => decide("approve")) }, view.names_host ? "Approve, and open the host" : "Approve once"),
        isAdmin && wider.map(([isOffered, words, query]) => isOffered && h("button", { click: deliberate(() => decide("approve", query)) }, words)))),
  ];
}

/**
 * @param {ApprovalView} view
 * @param {number} sent How many requests the log has under it.
 * @param {Decide} decide
 */
export function ending(view, sent, decide) {
  // On a fleet, a record takes a moment to arrive.
  const outcome = sent > 0 ? "What went out is listed below." : view.names_host && view.decided_by ? "The log has nothing that went out under it." : "Nothing was sent.";
  const host = view.names_host && view.decided_by && view.state !== "denied" && ` The Mission may go on reading ${view.names_host}.`;
  /** @type {Record<string, Child>} */
  const words = {
    approved: ["It goes out once: now if the agent still waits, or else when the agent sends the very same request again, with ", timeLeft(view.expires_at), "."],
    used: "The approval has been used" + (view.for || view.names_host ? "." : ", and lets nothing more out."),
    denied: outcome,
    expired: "Its time ran out. " + (view.for ? "" : outcome),
    cancelled: `It was cancelled${view.cause ? ", since " + view.cause : ""}. ` + (view.granted ? "" : outcome),
  };
  return [
    h("p", {}, badge(view.state), view.decided_by && ` Answered by ${view.decided_by}.`, " ", words[view.state], host),
    view.for && h("p", {}, `It added a grant for the ${view.for === "mission" ? "Mission" : "project"}: `, h("strong", {}, view.granted)),
    view.state === "approved" && !view.for && h("div", { class: "actions" }, h("button", { click: deliberate(() => decide("deny")) }, "Take it back")),
  ];
}
