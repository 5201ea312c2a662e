// One held request: exactly what will be sent, where, and why a person is asked.

import { choices, ending } from "./answer.js";
import { Problem, explain, get, post } from "./api.js";
import { patience } from "./approvals.js";
import { drawDecisions } from "./decision.js";
import { fill, h, show } from "./dom.js";
import { heldRequest } from "./held.js";
import { card, facts, missionLink, moment, place } from "./parts.js";
import { watch } from "./watch.js";

/** @param {Visit} visit */
export function approvalPage({ main, id, caller, signal }) {
  const [why, content, answer, sent] = [h("div"), h("div"), h("div", { role: "status" }), h("ul", { class: "decisions" })];
  const sentCard = h("section", { class: "card flush", hidden: true }, h("h2", {}, "What went out under it"), sent);
  const complaint = h("p", { class: "problem", role: "alert" });
  const title = h("div", { class: "title" }, h("h1", {}, "A request for approval"), h("a", { href: place("approvals") }, "Back to the inbox"));
  /** @type {ApprovalView | undefined} */
  let view;
  let extent = h("span");
  let isBusy = false;
  let sentCount = 0;
  // A complaint is about the state in which it was made.
  let complainedOf = "";

  /** @type {Decide} */
  async function decide(verdict, query = {}, suspends = false) {
    const { id: whole, root_id: root, state } = /** @type {ApprovalView} */ (view);
    isBusy = true;
    fill(complaint);
    draw();
    try {
      await post(`approvals/${whole}/${verdict}`, query).finally(() => suspends && post(`missions/${root}/suspend`));
      await read();
    } catch (error) {
      complainedOf = error instanceof Problem && error.status === 0 ? state : "";
      fill(complaint, explain(error), complainedOf && " Your answer may not have arrived.");
    }
    isBusy = false;
    draw();
    refresh();
  }

  async function read() {
    if (!view) return void (view = await get("approvals/" + id, {}, signal));
    // The request may be large, and never changes. Only its state is asked for again.
    const { root_id, goal, subject, url, headers, parameters, body, body_base64, body_unlisted } = view;
    const state = /** @type {Approval} */ (await get("approvals/" + view.id, { content: "false" }, signal));
    view = { ...state, root_id, goal, subject, url, headers, parameters, body, body_base64, body_unlisted };
  }

  function draw() {
    const current = /** @type {ApprovalView} */ (view);
    if (complainedOf && complainedOf !== current.state) fill(complaint);
    show(why, [current.state, current.waiting, current.waits_until], () => reasons(current));
    // The destination is repeated beside the buttons, so that a long body cannot push it out of sight.
    show(answer, [current.state, current.for, isBusy, sentCount], () => [
      h("p", { class: "request" }, h("b", {}, current.method), " to ", h("b", { class: "url" }, current.origin), h("span", { class: "url" }, current.path)),
      isBusy ? h("p", { class: "muted" }, "Sending your answer…") : current.state === "pending" ? [h("p", {}, extent), choices(current, caller, decide)] : ending(current, sentCount, decide),
    ]);
  }

  const refresh = watch(signal, 1000, async () => {
    try {
      await read();
    } catch (error) {
      if (!(error instanceof Problem && error.status >= 400 && error.status !== 401 && error.status <= 404)) throw error;
      const words = error.status === 403 ? "A held request may have private data, so only an approver can read or answer it. " : "";
      return show(complaint, words + error.message, (text) => (fill(main, title, h("div", { class: "card" }, complaint)), text));
    }
    const current = /** @type {ApprovalView} */ (view);
    const records = await sentUnder(current, signal);
    drawDecisions(sent, { records });
    [sentCount, sentCard.hidden] = [records.length, records.length === 0];
    if (!why.isConnected) {
      const held = heldRequest(current);
      extent = held.extent;
      fill(content, held.parts);
      fill(main, title, card("Why you are asked", why), current.url && card("What is sent", content), card("Your answer", answer, complaint), sentCard);
    }
    draw();
  });
}

/**
 * An approval that names a host also lets out the family's other reads of it, until it is taken back.
 * @param {ApprovalView} view
 * @param {AbortSignal} signal
 */
async function sentUnder(view, signal) {
  const isByHost = view.names_host && view.decided_by;
  if (!isByHost && !view.evaluation_id) return [];
  const which = isByHost
    ? { mission: view.root_id, descendants: "true", host: view.names_host, outcome: "permit", until: view.state === "denied" ? view.changed_at : undefined }
    : { evaluation_id: view.evaluation_id };
  /** @type {DecisionPage} */
  const page = await get("decisions", { ...which, since: view.created_at, order: "newest", limit: 20 }, signal);
  return page.records.filter(({ record }) => !record.channel_class);
}

/** @param {ApprovalView} view */
function reasons(view) {
  return facts([
    ["It asks to", view.summary && h("strong", {}, view.summary)],
    ["Because", view.why],
    ["Just denied", view.denied_before && h("a", { class: "caution", href: place("approvals", view.denied_before) }, "Such a request was denied within the last 10 minutes")],
    ["Mission", [view.goal || "(no goal)", " · ", missionLink(view.root_id)]],
    ["Acts for", view.subject],
    ["From", view.mission_id !== view.root_id && ["its sub-agent ", missionLink(view.mission_id)]],
    ["Grant", !view.ungranted && h("code", {}, view.grant)],
    ["Values", view.bound && h("span", { class: "url" }, view.bound)],
    ["Credential", view.credential ? h("code", {}, view.credential) : "None of yours"],
    ["Asked", moment(view.created_at)],
    ["Now", view.state === "pending" && patience(view)],
  ]);
}
