// The controls that change a Mission's state, each behind a confirmation.

import { Problem, explain, post } from "./api.js";
import { deliberate, fill, h } from "./dom.js";
import { count } from "./parts.js";

/**
 * @typedef {object} Step
 * @property {string} verb
 * @property {string} question
 * @property {Child} effect
 * @property {boolean} stops Whether the gateways must stop before it is done.
 * @property {() => Promise<string>} act Returns what became of it.
 */

/**
 * @param {Step} step
 * @param {() => void} changed
 */
function confirm(step, changed) {
  const heading = h("h2", { id: "dialog-title" }, step.question);
  const outcome = h("p", { role: "status" });
  // The focus starts on the harmless answer.
  const close = h("button", { autofocus: true, click: () => dialog.close() }, "Cancel");
  const go = h("button", { class: step.stops ? "danger solid" : "primary", click: deliberate(run) }, step.verb);
  const effect = h("div", {}, step.effect);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-labelledby": "dialog-title", close: () => dialog.remove() }, heading, effect, outcome, h("div", { class: "actions" }, close, go));

  /**
   * @param {string} tone
   * @param {string} words
   */
  function report(tone, words) {
    outcome.className = tone;
    fill(outcome, words);
    // Whoever closed the dialog or left the page while it waited is still owed the answer.
    if (!dialog.open) document.body.appendChild(dialog).showModal();
    close.focus();
  }

  async function run() {
    go.disabled = true;
    fill(close, "Close");
    report("muted", step.stops ? "Waiting for every gateway to stop…" : "Waiting…");
    try {
      const result = await step.act();
      fill(heading, step.stops ? "Every gateway has stopped" : "Done");
      report("done", result);
      effect.remove();
      go.remove();
    } catch (error) {
      const isUnknown = !(error instanceof Problem) || error.status === 0 || error.status >= 500;
      report("problem", explain(error) + (isUnknown && step.stops ? " The agent may not have been stopped. It is safe to try again." : ""));
      go.disabled = false;
    }
    changed();
  }

  document.body.appendChild(dialog).showModal();
}

const verbs = {
  suspend: { verb: "Suspend", stops: true, effect: "Its traffic and its children's is cut until you resume it. Requests that wait for approval are cancelled." },
  revoke: { verb: "Revoke", stops: true, effect: "Its traffic and its children's is cut for good. An agent under egress-pep run is killed. This cannot be undone." },
  resume: { verb: "Resume", stops: false, effect: "Its agent can send again, within its grants." },
};

/**
 * @param {Mission} mission
 * @param {keyof typeof verbs} action
 * @param {() => void} changed
 */
export function missionButton(mission, action, changed) {
  const { verb, stops, effect } = verbs[action];
  const step = {
    verb, stops, question: verb + " this Mission?",
    effect: [h("blockquote", {}, h("div", { class: "id muted" }, mission.id), mission.goal || "(no goal)"), h("p", {}, effect)],
    async act() {
      /** @type {Mission} */
      const after = await post(`missions/${mission.id}/${action}`);
      return `The Mission ${after.id} is ${after.state}.` + (stops ? " No gateway passes another byte for it or its children." : "");
    },
  };
  return h("button", { class: action === "revoke" ? "danger" : "", click: () => confirm(step, changed) }, verb);
}

/** @param {() => void} changed */
export function revokeAllButton(changed) {
  const step = {
    verb: "Revoke all", stops: true, question: "Revoke every Mission?",
    effect: h("p", {}, "The traffic of every agent is cut for good, also of those that this page does not show. This cannot be undone."),
    async act() {
      /** @type {{missions: Mission[]}} */
      const { missions } = await post("revoke-all");
      return `Revoked ${count(missions.length, "Mission")}, and any children. No Mission is active.`;
    },
  };
  return h("button", { class: "danger", click: () => confirm(step, changed) }, "Revoke all");
}
