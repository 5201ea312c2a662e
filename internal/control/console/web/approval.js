// One held request: exactly what will be sent, where, and why a person is asked.

import { Problem, explain, get, post } from "./api.js";
import { deliberate, fill, h, show } from "./dom.js";
import { heldRequest } from "./held.js";
import { badge, card, facts, missionLink, moment, place, timeLeft } from "./parts.js";
import { watch } from "./watch.js";

/** @type {Record<string, string>} */
const endings = {
  approved: "It goes out once: now if the agent still waits, or else when the agent sends the very same request again.",
  used: "The approval has been used, and lets nothing more out.",
  denied: "Nothing was sent.",
  expired: "Its time ran out, and nothing was sent.",
  cancelled: "The Mission was stopped, and nothing was sent.",
};

/** @param {Visit} visit */
export function approvalPage({ main, id, signal }) {
  const [why, content, answer] = [h("div"), h("div"), h("div", { role: "status" })];
  const complaint = h("p", { class: "problem", role: "alert" });
  const title = h("div", { class: "title" }, h("h1", {}, "A request for approval"), h("a", { href: place("approvals") }, "Back to the inbox"));
  /** @type {ApprovalView | undefined} */
  let view;
  let extent = h("span");

  /** @param {"approve" | "deny"} verdict */
  async function decide(verdict) {
    try {
      await post(`approvals/${id}/${verdict}`);
      fill(complaint);
    } catch (error) {
      fill(complaint, explain(error));
    }
    refresh();
  }

  const refresh = watch(signal, 1000, async () => {
    try {
      // The request may be large, and never changes. Only its state is asked for again.
      view = view ? { ...view, .../** @type {Approval} */ (await get("approvals/" + id, { content: "false" }, signal)) } : await get("approvals/" + id, {}, signal);
    } catch (error) {
      if (!(error instanceof Problem && (error.status === 403 || error.status === 404))) throw error;
      const words = error.status === 403 ? "A held request may have private data, so only an approver can read or answer it. " : "";
      return show(complaint, words + error.message, (text) => (fill(main, title, h("div", { class: "card" }, complaint)), text));
    }
    const current = /** @type {ApprovalView} */ (view);
    if (!why.isConnected) {
      const held = heldRequest(current);
      extent = held.extent;
      fill(content, held.parts);
      fill(main, title, card("Why you are asked", why), current.url && card("What is sent", content), card("Your answer", answer, complaint));
    }
    show(why, current.state, () => reasons(current));
    show(answer, current.state, () => verdict(current, extent, decide));
  });
}

/** @param {ApprovalView} view */
function reasons(view) {
  return facts([
    ["Because", view.why],
    ["Mission", [view.goal || "(no goal)", " · ", missionLink(view.root_id)]],
    ["From", view.mission_id !== view.root_id && ["its sub-agent ", missionLink(view.mission_id)]],
    ["Grant", h("code", {}, view.grant)],
    ["Asked", [moment(view.created_at), view.state === "pending" && [" (", timeLeft(view.expires_at), ")"]]],
  ]);
}

/**
 * Repeats the destination beside the buttons, so that a long body cannot push it out of sight.
 * @param {ApprovalView} view
 * @param {Child} extent
 * @param {(verdict: "approve" | "deny") => void} decide
 */
function verdict(view, extent, decide) {
  const destination = h("p", { class: "request" }, h("b", {}, view.method), " to ", h("b", { class: "url" }, view.origin));
  if (view.state !== "pending") {
    return [
      destination,
      h("p", {}, badge(view.state), view.decided_by && ` Answered by ${view.decided_by}.`, " ", endings[view.state]),
      view.state === "approved" && h("button", { click: deliberate(() => decide("deny")) }, "Take it back"),
    ];
  }
  return [
    destination, h("p", {}, extent),
    view.names_host && h("p", { class: "caution" }, "Approving also lets this Mission's later reads of ", h("b", { class: "url" }, view.names_host), " pass without asking."),
    h("div", { class: "actions" },
      h("button", { class: "danger", click: deliberate(() => decide("deny")) }, "Deny"),
      h("button", { class: "primary", click: deliberate(() => decide("approve")) }, "Approve once")),
  ];
}
