// The state of the audit chain, and the scope statement.

import { explain, get, now } from "./api.js";
import { fill, h, show } from "./dom.js";
import { badge, card, clock, count, facts, number } from "./parts.js";
import { watch } from "./watch.js";

/** @param {Visit} visit */
export function auditPage({ main, signal }) {
  const [chain, scope] = [h("div", { role: "status" }), h("div")];
  const again = h("button", { click: verify }, "Verify again");
  let isVerifying = false;

  // It reads the whole log, so it runs only when asked.
  async function verify() {
    if (isVerifying) return;
    isVerifying = true;
    fill(chain, h("p", { class: "muted" }, "Checking every record…"));
    fill(chain, await get("audit/chain", {}, signal).then(chainState, (error) => h("p", { class: "problem" }, "It could not be checked. " + explain(error))));
    isVerifying = false;
  }

  fill(main, h("div", { class: "title" }, h("h1", {}, "Audit and scope"), again), card("The audit chain", chain), scope);
  verify();
  watch(signal, 10_000, async () => show(scope, await get("scope", {}, signal), statement));
}

/** @param {Chain} chain */
function chainState({ ok, node, records, checkpoint, files, crashes, unrecorded_crashes: unrecorded, breaks }) {
  return [
    h("p", {}, badge(ok ? "intact" : "broken"), ok ? " No record was edited or removed" : " The log is not as it was written", `, as of ${clock(now())}.`),
    breaks && h("ul", { class: "problem" }, breaks.map(({ file, line, seq, reason }) =>
      h("li", {}, file, line > 0 && `, line ${number(line)}`, seq > 0 && `, record ${number(seq)}`, ": ", reason))),
    facts([
      ["Verified", `${count(records, "record")} in ${count(files, "file")}`],
      ["Checkpoint", checkpoint > 0 ? `Signed at record ${number(checkpoint)}. A cut after that would not show.` : "None yet, so a cut would not show."],
      ["Crashes", crashes + unrecorded > 0 && `${count(crashes + unrecorded, "writer")} ended without closing the log.`],
      ["Node", node && `Only the log of ${node}. Check a whole fleet with egress-pep audit verify.`],
    ]),
  ];
}

/** @param {Scope} scope */
function statement(scope) {
  const status = (/** @type {string} */ label, /** @type {string} */ value) => h("td", { "data-label": label }, badge(value.replaceAll("_", " ")));
  const { revocation, store, upstream_proxy: proxy, decision_point: point } = scope;
  return [
    h("section", { class: "card flush" }, h("h2", {}, "What the gateway mediates"),
      h("table", {}, h("thead", {}, h("tr", {}, ["Channel", "Under run", "Under serve", "Note"].map((name) => h("th", { scope: "col" }, name)))),
        h("tbody", {}, scope.channels.map(({ name, run, serve, note }) => h("tr", {}, h("th", { scope: "row" }, name), status("run", run), status("serve", serve), h("td", {}, note)))))),
    card("This deployment", facts([
      ["Config", scope.config || "The defaults"],
      ["Revocation", `Within ${revocation.worst_case_seconds} s at worst, with ${count(revocation.gateways, "gateway")} running. ${revocation.note}`],
      ["Admission", "Its checks are set to " + scope.lethal_trifecta_enforcement],
      ["Agents come from", scope.allow_from ? scope.allow_from.join(", ") || "No address" : "Any address"],
      ["Private addresses", scope.private_ranges.join(", ") || "None may be reached"],
      ["Upstream proxy", proxy && `${proxy.url}. ${proxy.note}`],
      ["Decision point", point && `${point.url}. ${point.note}`],
      ["Store", `${store.kind}, at ${store.location}. ${store.note}`],
    ]), h("ul", {}, scope.posture.map((sentence) => h("li", {}, sentence)))),
    card("Credentials in custody", scope.credentials.length === 0 && h("p", { class: "muted" }, "None."),
      facts(scope.credentials.map(({ name, type, hosts, note }) => [name, [`${type}, for ${hosts.join(", ")}`, h("div", { class: "muted small" }, note)]]))),
    card("What bypasses it", scope.platforms.map(({ name, bypasses, tested }) =>
      [h("h3", {}, "On " + name), h("ul", {}, bypasses.map((words) => h("li", {}, words))), h("p", { class: "muted small" }, `The guide was ${tested}.`)])),
  ];
}
