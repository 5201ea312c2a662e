// Builds the page. Every string becomes a text node here, so none can become markup.

// What draws nothing, moves its neighbours, or piles up on them.
const unseen = /[\p{C}\p{Default_Ignorable_Code_Point}\u2800]|[^\S ]|\p{M}{6,}/u.source;
const hidden = new RegExp(`(?:${unseen})+`, "gu");
const hiddenButLines = new RegExp(`(?:(?!\\n)(?:${unseen}))+`, "gu");

/**
 * Returns text with each hidden character spelled out in a mark, which text cannot imitate.
 * @param {string} text
 * @param {boolean} [keepLines]
 */
export function visible(text, keepLines = false) {
  const parts = document.createDocumentFragment();
  let from = 0;
  for (const found of text.matchAll(keepLines ? hiddenButLines : hidden)) {
    const mark = document.createElement("mark");
    mark.title = "A character that would not show";
    mark.textContent = [...found[0]].map(spell).join(" ");
    parts.append(text.slice(from, found.index), mark);
    from = (found.index ?? 0) + found[0].length;
  }
  if (from < text.length) parts.append(text.slice(from));
  return parts;
}

/** @param {string} character */
function spell(character) {
  const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");
  return { "\n": "LF", "\r": "CR", "\t": "TAB" }[character] ?? "U+" + code;
}

/**
 * @param {Element} parent
 * @param {Child[]} children
 */
function add(parent, children) {
  for (const child of children) {
    if (Array.isArray(child)) add(parent, child);
    else if (child) parent.append(typeof child === "string" ? visible(child) : child);
  }
}

/** @typedef {Record<string, string | number | boolean | undefined | ((event: Event) => void)>} Attributes */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes A function listens for the event of that name.
 * @param {Child[]} children
 */
function make(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  add(element, children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return make(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function svg(tag, attributes, ...children) {
  return make(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Returns a click's listener that passes over the second half of a double click, which was
 * aimed at whatever stood there before.
 * @param {() => void} act
 */
export const deliberate = (act) => (/** @type {Event} */ event) => event instanceof MouseEvent && event.detail > 1 ? undefined : act();

/** @param {string} selector A part of index.html. */
export function part(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

const focusable = "a, button, summary, input, select, [tabindex]";

/**
 * Replaces an element's content, and keeps the keyboard on the control of the same words.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function fill(parent, ...children) {
  const focused = parent !== document.activeElement && parent.contains(document.activeElement) ? document.activeElement : null;
  parent.replaceChildren();
  add(parent, children);
  if (!focused) return;
  const controls = /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(focusable)]);
  const same = controls.find((control) => control.tagName === focused.tagName && control.textContent === focused.textContent);
  (same ?? part("main")).focus({ preventScroll: true });
}

/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/**
 * Is fill for an element that is refreshed again and again. While its data is the same it is
 * left alone, so a selection or a click in progress survives.
 * @template T
 * @param {Element} parent
 * @param {T} data
 * @param {(data: T) => Child} draw
 */
export function show(parent, data, draw) {
  const text = JSON.stringify([data]);
  if (drawn.get(parent) === text) return;
  drawn.set(parent, text);
  fill(parent, draw(data));
}

/**
 * Makes a list hold one item for each key, in order, and returns them. An item that stays is
 * not moved, since moving it would take the focus away.
 * @param {HTMLElement} list
 * @param {string[]} keys
 */
export function arrange(list, keys) {
  const wanted = new Set(keys);
  /** @type {Map<string, Element>} */
  const present = new Map();
  for (const item of [...list.children]) {
    const key = item.getAttribute("data-key") ?? "";
    if (wanted.has(key)) present.set(key, item);
    else item.remove();
  }
  return keys.map((key, at) => {
    const item = present.get(key) ?? h("li", { "data-key": key });
    if (list.children[at] !== item) list.insertBefore(item, list.children[at] ?? null);
    return item;
  });
}
