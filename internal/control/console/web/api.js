// Calls the admin API. The token is kept for this tab alone, and not in a cookie: a browser
// sends those to every port of a host, also to one that an agent serves.

const tokenKey = "egress-pep token";

// A tab that is away at another site hears no message, so each sign-out is also counted where all tabs can see it.
const signOutsKey = "egress-pep sign-outs";
const signOuts = () => localStorage.getItem(signOutsKey) ?? "0";

export const token = {
  get: () => ((sessionStorage.getItem(signOutsKey) ?? "0") === signOuts() && sessionStorage.getItem(tokenKey)) || "",
  /** @param {string} value */
  set(value) {
    sessionStorage.setItem(tokenKey, value);
    sessionStorage.setItem(signOutsKey, signOuts());
  },
  endEverywhere: () => localStorage.setItem(signOutsKey, String(Number(signOuts()) + 1)),
};

/** An answer that is not a success. Its status is 0 if there was none. */
export class Problem extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail.charAt(0).toUpperCase() + detail.slice(1).replace(/\.?$/, "."));
    this.status = status;
  }
}

let serverAhead = 0;

/** Returns the time by the gateway's clock, which is the one that ends Missions. */
export const now = () => Date.now() + serverAhead;

/**
 * @template T
 * @param {string} url
 * @param {RequestInit} request
 * @returns {Promise<T>}
 */
export async function call(url, request) {
  let response;
  try {
    response = await fetch(url, { headers: { Authorization: "Bearer " + token.get() }, credentials: "same-origin", redirect: "error", ...request });
  } catch {
    throw new Problem(0, "the gateway does not answer");
  }
  // The header has whole seconds, so a small difference says nothing.
  const ahead = Date.parse(response.headers.get("Date") ?? "") - Date.now();
  serverAhead = Math.abs(ahead) > 3000 ? ahead : 0;
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw new Problem(response.ok ? 0 : response.status, answer?.detail ?? `the gateway's answer (${response.status}) cannot be read`);
}

/** @param {Query} query */
export function search(query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  return given.length === 0 ? "" : "?" + new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
}

/**
 * @template T
 * @param {string} path
 * @param {Query} [query]
 * @param {AbortSignal} [signal]
 * @returns {Promise<T>}
 */
export function get(path, query = {}, signal = undefined) {
  return call("../v1/" + path + search(query), { signal });
}

/**
 * @template T
 * @param {string} path
 * @param {Query} [query]
 * @returns {Promise<T>}
 */
export function post(path, query = {}) {
  return call("../v1/" + path + search(query), { method: "POST" });
}

/** @param {unknown} error */
export const explain = (error) => (error instanceof Error ? error.message : String(error));
