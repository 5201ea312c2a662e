// Shows a held request byte for byte. An agent wrote all of it.

import { fill, h, visible } from "./dom.js";
import { count, number } from "./parts.js";

// A body is drawn this many characters at a time, since it may have millions.
const stretch = 100_000;
const maxParameters = 200;
const maxValue = 2000;
const maxParameterText = 50_000;

/**
 * Returns the request's parts, and a sentence that stays true as to how much of it is on the page.
 * @param {ApprovalView} view
 */
export function heldRequest(view) {
  const bytes = view.body_base64 ? Uint8Array.from(atob(view.body_base64), (c) => c.charCodeAt(0)) : new TextEncoder().encode(view.body ?? "");
  const extent = h("span", {}, "It has no body.");
  const headers = Object.entries(view.headers ?? {}).flatMap(([name, values]) => values.map((value) => ({ name, value })));
  const listed = firstOf(view.parameters ?? []);
  const parts = [
    h("p", { class: "muted" }, "The agent wrote all that is in a grey box. A character that would not show is spelled out, like ", h("mark", {}, "U+200B"), "."),
    h("h3", {}, "To"), h("pre", { class: "theirs url" }, `${view.method} ${view.url}`),
    view.body_unlisted && h("p", { class: "caution" }, "The body is not a set of named values, so it is not among the parameters. It is shown whole below."),
    view.parameters && [h("h3", {}, "Parameters"), pairs(listed),
      view.parameters.length > listed.length && h("p", { class: "caution" }, `${number(view.parameters.length - listed.length)} more are only in the URL and the body.`)],
    bytes.length > 0 && body(view.body, bytes, extent),
    headers.length > 0 && [h("h3", {}, "Headers"), pairs(headers)],
    h("p", { class: "muted small" }, view.credential ? ["The gateway adds the credential ", h("code", {}, view.credential), "."] : "The gateway adds no credential."),
  ];
  return { parts, extent };
}

/** @param {{name: string, value: string}[]} parameters */
function firstOf(parameters) {
  let room = maxParameterText;
  return parameters.slice(0, maxParameters).map(clipped).filter(({ name, value }) => (room -= name.length + value.length) >= 0);
}

/** @param {{name: string, value: string}} parameter */
function clipped({ name, value }) {
  return { name: name.slice(0, maxValue), value: value.slice(0, maxValue), isCut: Math.max(name.length, value.length) > maxValue };
}

/** @param {{name: string, value: string, isCut?: boolean}[]} rows */
function pairs(rows) {
  return h("dl", { class: "theirs pairs" }, rows.map(({ name, value, isCut }) => [
    h("dt", {}, name), h("dd", {}, visible(value, true), isCut && h("mark", {}, "cut here; the URL and the body are whole")),
  ]));
}

/**
 * @param {string | undefined} text It is undefined for a body that is not UTF-8.
 * @param {Uint8Array} bytes
 * @param {HTMLElement} extent
 */
function body(text, bytes, extent) {
  // It does not scroll by itself, so the buttons come only after its last line.
  const pre = h("pre", { class: "theirs body" });
  const more = h("button", { click: showMore }, "Show more");
  const size = count(bytes.length, "byte");
  let shown = 0;

  function showMore() {
    const length = (text ?? bytes).length;
    let end = Math.min(length, shown + stretch);
    if (text && /[\ud800-\udbff]/.test(text[end - 1])) end++;
    pre.append(text ? visible(text.slice(shown, end), true) : spellBytes(bytes.subarray(shown, end)));
    shown = end;
    more.hidden = shown >= length;
    extent.className = more.hidden ? "" : "caution";
    fill(extent, more.hidden ? `Its body has ${size}, all shown above.` : `Its body has ${size}, and only ${Math.floor((100 * shown) / length)}% of it is shown above.`);
  }

  function save() {
    // Not of its own type, which a browser might run.
    const link = h("a", { download: "request-body.bin", href: URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" })) });
    link.click();
    setTimeout(URL.revokeObjectURL, 60_000, link.href);
  }

  showMore();
  return [
    h("h3", {}, `Body, ${size}`), !text && h("p", { class: "muted small" }, "It is not text, so each byte that is not plain ASCII is written as \\x and its number."),
    pre, (!text || !more.hidden) && h("div", { class: "actions start" }, more, h("button", { click: save }, "Save the body")),
  ];
}

/** @param {Uint8Array} bytes */
function spellBytes(bytes) {
  const isPlain = (/** @type {number} */ byte) => byte >= 0x20 && byte < 0x7f && byte !== 0x5c;
  return Array.from(bytes, (byte) => (isPlain(byte) ? String.fromCharCode(byte) : "\\x" + byte.toString(16).padStart(2, "0"))).join("");
}
