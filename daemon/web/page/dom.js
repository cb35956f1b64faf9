// Builds the page. Every string becomes a text node here, with its unseen characters spelt out.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => unknown)>} Attributes */
/** @typedef {{key: string, version?: unknown, build: () => HTMLElement}} Keyed */

// Controls, direction marks, blanks that are no space, and whatever else draws nothing. An emoji
// keeps its joiner and its variation selector.
const UNSEEN =
  /((?!(?<=\p{Extended_Pictographic}\ufe0f?)\u200d|(?<=\p{Extended_Pictographic})\ufe0f| )[\p{Cc}\p{Cf}\p{Cs}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;
const MOST_MARKS = 500;

/** @type {(character: string) => string} */
function spell(character) {
  const short = { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[character];
  const code = (character.codePointAt(0) ?? 0).toString(16).toUpperCase();
  return short ?? `U+${code.padStart(4, "0")}`;
}

/**
 * The same for a place that takes no elements.
 * @type {(text: string) => string}
 */
export function printable(text) {
  return text.replace(new RegExp(UNSEEN, "gu"), (character) => `‹${spell(character)}›`);
}

/** @type {(text: string, kept?: string) => DocumentFragment} */
function visible(text, kept = "") {
  const fragment = new DocumentFragment();
  let plain = "";
  text.split(UNSEEN).forEach((piece, place) => {
    if (place % 2 === 0 || kept.includes(piece)) {
      plain += piece;
    } else if (fragment.childNodes.length > 2 * MOST_MARKS) {
      plain += printable(piece);
    } else {
      const mark = Object.assign(document.createElement("span"), { className: "unseen" });
      mark.textContent = spell(piece);
      fragment.append(plain, mark);
      plain = "";
    }
  });
  fragment.append(plain);
  return fragment;
}

/**
 * Text that keeps its lines and tabs.
 * @type {(text: string) => Node}
 */
export const lines = (text) => visible(text, "\n\t");

/** @type {(parent: Element, ...children: Child[]) => void} */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children) {
    if (child) parent.append(typeof child === "string" ? visible(child) : child);
  }
}

/** @type {<T extends Element>(element: T, attributes: Attributes, children: Child[]) => T} */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name, value);
    } else if (value !== false && value !== undefined) {
      element.setAttribute(name, value === true ? "" : printable(String(value)));
    }
  }
  fill(element, ...children);
  return element;
}

/**
 * `name` is a tag and its classes, as in "span.badge.deny". An attribute that is a function listens
 * for the event of its name.
 * @type {(name: string, attributes?: Attributes, ...children: Child[]) => HTMLElement}
 */
export function h(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length > 0) element.className = classes.join(" ");
  return dress(element, attributes, children);
}

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => SVGElement} */
export function svg(tag, attributes, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * A list of names and values, less those with no value.
 * @type {(pairs: [string, Child][]) => HTMLElement}
 */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return h("dl", {}, ...given.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/** @type {WeakMap<Element, {key: string, version: string}>} */
const built = new WeakMap();

/**
 * Makes `items` the children of `parent`, and rebuilds only those whose version changed. The
 * selection stays, and so does the focus, on the element with the same `data-key`.
 * @type {(parent: HTMLElement, items: Keyed[]) => void}
 */
export function reconcile(parent, items) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const before = new Map([...parent.children].map((child) => [built.get(child)?.key, child]));
  const wanted = items.map(({ key, version: given, build }) => {
    const version = JSON.stringify(given ?? null);
    const old = before.get(key);
    if (old && built.get(old)?.version === version) return old;
    const element = build();
    built.set(element, { key, version });
    return element;
  });
  const kept = new Set(wanted);
  for (const child of [...parent.children]) if (!kept.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const element of wanted) {
    if (element === next) next = next.nextElementSibling;
    else parent.insertBefore(element, next);
  }
  const key = focused?.getAttribute("data-key");
  if (key && focused !== document.activeElement) {
    const twin = parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
    if (twin instanceof HTMLElement) twin.focus({ preventScroll: true });
  }
}

let toastTimer = 0;

/** @type {(message: string) => void} */
export function toast(message) {
  fill(byId("toast"), h("span", {}, message));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(byId("toast")), 6000);
}

/** @type {(id: string, title: Child, ...content: Child[]) => void} */
export function showDialog(id, title, ...content) {
  const dialog = /** @type {HTMLDialogElement} */ (byId(id));
  const close = h("button.quiet", { click: () => dialog.close() }, "Close");
  fill(dialog, h("div.sheet", {}, h("div.title", {}, h("h2", {}, title), close), ...content));
  dialog.onclick = (event) => {
    if (event.target === dialog) dialog.close();
  };
  if (!dialog.open) dialog.showModal();
}
