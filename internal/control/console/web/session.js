// Gets a token: from a one-time link, from another tab, or from the reader.

import { Problem, call, explain, get, token } from "./api.js";
import { fill, h } from "./dom.js";

// Only pages of this very origin can hear it.
const tabs = new BroadcastChannel("egress-pep session");

tabs.addEventListener("message", ({ data }) => {
  if (data.ask && token.get()) tabs.postMessage({ token: token.get() });
  if (data.signOut) forget();
});

function forget() {
  token.set("");
  dispatchEvent(new CustomEvent("signedout", { detail: "" }));
}

export function signOut() {
  // Only a link's session is kept on the server. An admin token has none, and that call fails.
  call("session", { method: "DELETE", keepalive: true }).catch(() => {});
  token.endEverywhere();
  tabs.postMessage({ signOut: true });
  forget();
}

// Back brings a page again as it was left.
addEventListener("pageshow", (event) => event.persisted && !token.get() && forget());

/** @returns {Promise<string>} */
function borrowToken() {
  return new Promise((resolve) => {
    const listening = new AbortController();
    // Tabs that open together also hear each other ask.
    tabs.addEventListener("message", ({ data }) => data.token && resolve(data.token), { signal: listening.signal });
    tabs.postMessage({ ask: true });
    setTimeout(() => (listening.abort(), resolve("")), 200);
  });
}

async function redeemLink() {
  const link = /^#link=([\w-]+)$/.exec(location.hash)?.[1];
  if (!link) return;
  history.replaceState(null, "", "#/missions");
  /** @type {{token: string}} */
  const session = await call("session", { method: "POST", headers: { Authorization: "Bearer " + link } });
  token.set(session.token);
}

addEventListener("hashchange", () => location.hash.startsWith("#link=") && location.reload());

let isFirst = true;

/**
 * @param {HTMLElement} main
 * @param {string} why The reason that the last session ended, if it was not the reader's wish.
 * @returns {Promise<Caller>}
 */
export async function signIn(main, why) {
  if (isFirst) {
    isFirst = false;
    await redeemLink().catch((error) => (why = explain(error)));
    token.set(token.get() || (await borrowToken()));
    try {
      if (token.get()) return await get("whoami");
    } catch (error) {
      why ||= explain(error);
      if (!(error instanceof Problem && error.status === 401)) return askReader(main, why);
    }
  }
  token.set("");
  return askReader(main, why);
}

/**
 * @param {HTMLElement} main
 * @param {string} why
 * @returns {Promise<Caller>}
 */
async function askReader(main, why) {
  /** @type {{by_link?: boolean}} */
  const way = await call("session", { headers: {} }).catch(() => ({}));
  const complaint = h("p", { class: "problem", role: "alert" }, why);
  const input = h("input", { type: "password", name: "token", required: true, autocomplete: "current-password" });
  return new Promise((resolve) => {
    // A tab that was busy may answer late.
    tabs.addEventListener("message", ({ data }) => {
      if (!data.token || token.get()) return;
      token.set(data.token);
      get("whoami").then(resolve, () => token.set(""));
    });
    /** @param {Event} event */
    function submit(event) {
      event.preventDefault();
      // A header takes nothing else, and no token has anything else.
      token.set(input.value.replace(/[^!-~]/g, ""));
      get("whoami").then(resolve, (error) => {
        token.set("");
        fill(complaint, explain(error));
      });
    }
    fill(main, h("section", { class: "card narrow" }, h("h1", {}, "Sign in"), complaint, way.by_link
      ? h("p", {}, "This console opens by a link that works once. For a new one, press Enter where ", h("code", {}, "egress-pep console"), " runs.")
      : h("form", { submit },
        h("label", {}, "Admin token", input),
        h("button", { class: "primary" }, "Sign in"),
        h("p", { class: "muted" }, "Make one on the gateway with ", h("code", {}, "egress-pep admin token create NAME --role ROLE"), "."))));
    input.focus();
  });
}
