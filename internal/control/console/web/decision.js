// Draws decisions as rows that open.

import { arrange, h, show, visible } from "./dom.js";
import { badge, facts, missionLink, moment, number, place, shortID } from "./parts.js";

/**
 * @param {HTMLElement} list
 * @param {DecisionPage} page
 */
export function drawDecisions(list, { records, node, damage }) {
  const items = arrange(list, [...(damage ? ["damage"] : []), ...records.map((decision) => `${decision.seq}@${node}`)]);
  if (damage) {
    show(/** @type {Element} */ (items.shift()), damage.seq, (seq) => h("p", { class: "problem damage", role: "alert" },
      `The log is damaged at record ${number(seq)}, so this list may lack a decision. `, h("a", { href: place("audit") }, "Verify the log")));
  }
  for (const [at, item] of items.entries()) {
    const decision = records[at];
    if (!item.firstChild) {
      /** @type {HTMLDetailsElement} */
      const details = h("details", { "data-address": address(decision), toggle: () => details.children.length === 1 && details.append(more(decision)) }, h("summary"));
      item.append(details);
    }
    // A request's result comes after its permit.
    show(/** @type {Element} */ (item.querySelector("summary")), decision.result, () => summary(decision));
  }
}

/** @param {HTMLElement} list */
export const isBeingRead = (list) => list.querySelector("details[open]") !== null;

/** @param {Decision} decision */
const address = (decision) => place("decisions", decision.evaluation_id ?? String(decision.seq));

/** @param {Decision} decision */
function verdict({ outcome, reason, result }) {
  if (outcome !== "permit") return reason === "approval_required" ? "held" : "refused";
  if (!result?.error) return "permitted";
  return result.error === "kill_switch" ? "cut" : result.outcome === "failed" ? "failed" : "not sent";
}

/** @param {Decision} decision */
function summary(decision) {
  const { record } = decision;
  return [
    moment(decision.time),
    h("span", {}, badge(verdict(decision))),
    h("span", { class: "what" },
      record.count ? h("span", {}, decision.summary.replace(/^\d+/, number(record.count))) : h("span", { class: "request" }, request(decision)),
      h("span", { class: "small" }, decision.outcome === "permit" ? allowance(decision) : failure(decision))),
    h("span", { class: "id muted" }, decision.mission_id ? shortID(decision.mission_id) : "no Mission"),
  ];
}

/** @param {Decision} decision */
function request({ record }) {
  return [h("b", {}, record.action?.name ?? record.channel_class?.toUpperCase()), " ", h("span", { class: "url" }, record.resource?.id ?? record.destination ?? record.audience)];
}

/** @param {Decision} decision */
function allowance({ record, result }) {
  return record.grant && h("span", { class: "muted" }, "under ", h("code", {}, record.grant), record.approval?.approver && [", approved by ", record.approval.approver],
    result?.status ? `; the service answered ${result.status}` : "", result?.error && [": ", h("span", { class: "reason" }, result.detail)]);
}

/** @param {Decision} decision */
function failure({ reason, record }) {
  if (record.count) return null;
  const rules = record.contributing_constraints;
  const detail = record.detail ?? (reason === "out_of_authority" ? "no grant of this Mission covers the name" : "");
  return [
    h("span", { class: "reason" }, reason),
    rules && [" at the rule ", h("code", {}, rules.join(", "))], rules && record.grant && [" of ", h("code", {}, record.grant)],
    detail && ": " + detail,
  ];
}

/** @param {Decision} decision */
function more(decision) {
  const { record, mission_id: missionID, host, evaluation_id: evaluationID, seq } = decision;
  const raw = h("details", {}, h("summary", {}, "The record in the audit log"), h("pre", { tabindex: 0 }, visible(JSON.stringify(record, null, 2), true)));
  return h("div", { class: "more" }, facts([
    ["Mission", missionID && [missionLink(missionID), " · ", h("a", { href: place("decisions", "", { mission: missionID }) }, "its decisions")]],
    ["Host", host && [h("span", { class: "url" }, host), " · ", h("a", { href: place("decisions", "", { host }) }, "its decisions")]],
    ["Node", decision.node],
    ["Grant", record.grant],
    ["Parameters", record.parameter_names?.join(", ")],
    ["Credential", record.credential?.name],
    ["Approval", record.approval && h("a", { class: "id", href: place("approvals", record.approval.id) }, record.approval.id)],
    ["Evaluation", evaluationID && h("span", { class: "id" }, evaluationID)],
    ["Record", [number(seq), " · ", h("a", { href: address(decision) }, "its own page")]],
  ]), raw);
}
