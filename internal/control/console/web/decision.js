// Draws decisions as rows that open.

import { arrange, h, visible } from "./dom.js";
import { badge, facts, missionLink, moment, number, place, shortID } from "./parts.js";

/**
 * @param {HTMLElement} list
 * @param {DecisionPage} page
 */
export function drawDecisions(list, { records, node }) {
  for (const [at, item] of arrange(list, records.map((decision) => `${decision.seq}@${node}`)).entries()) {
    if (!item.firstChild) item.append(row(records[at]));
  }
}

/** @param {Decision} decision */
function row(decision) {
  const { record } = decision;
  /** @type {HTMLDetailsElement} */
  const details = h("details", { toggle: () => details.children.length === 1 && details.append(more(decision)) },
    h("summary", {},
      moment(decision.time),
      h("span", {}, badge(decision.outcome === "permit" ? "permitted" : decision.reason === "approval_required" ? "held" : "refused")),
      h("span", { class: "what" },
        record.count ? h("span", {}, decision.summary.replace(/^\d+/, number(record.count))) : h("span", { class: "request" }, request(decision)),
        h("span", { class: "small" }, decision.outcome === "permit" ? allowance(decision) : failure(decision))),
      h("span", { class: "id muted" }, decision.mission_id ? shortID(decision.mission_id) : "no Mission")));
  return details;
}

/** @param {Decision} decision */
function request({ record }) {
  return [h("b", {}, record.action?.name ?? record.channel_class?.toUpperCase()), " ", h("span", { class: "url" }, record.resource?.id ?? record.destination ?? record.audience)];
}

/** @param {Decision} decision */
function allowance({ record }) {
  return record.grant && h("span", { class: "muted" }, "under ", h("code", {}, record.grant), record.approval?.approver && [", approved by ", record.approval.approver]);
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
function more({ record, mission_id: missionID, host, evaluation_id: evaluationID, seq }) {
  const raw = h("details", {}, h("summary", {}, "The record in the audit log"), h("pre", { tabindex: 0 }, visible(JSON.stringify(record, null, 2), true)));
  return h("div", { class: "more" }, facts([
    ["Mission", missionID && [missionLink(missionID), " · ", h("a", { href: place("decisions", "", { mission: missionID }) }, "its decisions")]],
    ["Host", host && [h("span", { class: "url" }, host), " · ", h("a", { href: place("decisions", "", { host }) }, "its decisions")]],
    ["Grant", record.grant],
    ["Parameters", record.parameter_names?.join(", ")],
    ["Credential", record.credential?.name],
    ["Approval", record.approval && h("a", { class: "id", href: place("approvals", record.approval.id) }, record.approval.id)],
    ["Evaluation", evaluationID && h("span", { class: "id" }, evaluationID)],
    ["Record", number(seq)],
  ]), raw);
}
