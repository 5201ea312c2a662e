// Keeps pages fresh, and says so when they are not.

import { Problem, explain } from "./api.js";
import { fill, part } from "./dom.js";

// A gateway that is frozen, or out of reach, gives no error for minutes.
const patience = 5000;

/** @type {Map<() => Promise<void>, string>} */
const failing = new Map();

function showTrouble() {
  const [first] = failing.values();
  const banner = part("#trouble");
  const words = first ? first + " What you see may be out of date. Trying again." : "";
  if (banner.textContent !== words) fill(banner, words);
  banner.hidden = !first;
}

/**
 * Calls refresh now and then until the signal ends, and less often in a tab that is hidden.
 * Asking again, where a stream would push, bounds the work however busy the gateway is.
 * @param {AbortSignal} signal
 * @param {number} pause Milliseconds.
 * @param {() => Promise<void>} refresh
 * @returns {() => void} Has it called at once.
 */
export function watch(signal, pause, refresh) {
  let wake = () => {};
  let hurried = false;
  const hurry = () => {
    hurried = true;
    wake();
  };
  signal.addEventListener("abort", hurry);
  document.addEventListener("visibilitychange", hurry, { signal });
  (async () => {
    while (!signal.aborted) {
      hurried = false;
      const overdue = setTimeout(() => {
        failing.set(refresh, "The gateway is slow to answer.");
        showTrouble();
      }, patience);
      try {
        await refresh();
        failing.delete(refresh);
      } catch (error) {
        if (signal.aborted) break;
        if (error instanceof Problem && error.status === 401) dispatchEvent(new CustomEvent("signedout", { detail: error.message }));
        else failing.set(refresh, explain(error));
      } finally {
        clearTimeout(overdue);
      }
      showTrouble();
      await new Promise((resolve) => {
        wake = () => resolve(undefined);
        setTimeout(wake, hurried ? 0 : document.hidden ? 5 * pause : pause);
      });
    }
    failing.delete(refresh);
    showTrouble();
  })();
  return hurry;
}
