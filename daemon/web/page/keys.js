import { byId, h, showDialog } from "./dom.js";

/** @type {(selector: string) => HTMLElement[]} */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/**
 * Focuses the next match beyond the focus, or else the first in sight.
 * @type {(selector: string, direction: 1 | -1) => void}
 */
function step(selector, direction) {
  const view = byId("view");
  const focused = document.activeElement;
  const candidates = direction === 1 ? all(selector) : all(selector).reverse();
  const side =
    direction === 1 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  const { top, bottom } = view.getBoundingClientRect();
  const next = candidates.find((candidate) => {
    if (focused && focused !== view && view.contains(focused)) {
      return focused.compareDocumentPosition(candidate) & side;
    }
    const box = candidate.getBoundingClientRect();
    return direction === 1 ? box.top >= top : box.bottom <= bottom;
  });
  next?.focus();
}

/** @type {(selector: string, direction: 1 | -1) => void} */
function follow(selector, direction) {
  const links = all(selector);
  links[links.findIndex((link) => link.hasAttribute("aria-current")) + direction]?.click();
}

// No key answers a request: that takes Enter on its button.
/** @type {[string, string, () => void][]} */
const KEYS = [
  ["/", "Search", () => byId("search").focus()],
  ["j", "Next row", () => step("#view [data-stop]", 1)],
  ["k", "Previous row", () => step("#view [data-stop]", -1)],
  ["n", "Next refusal", () => step("#view [data-stop=deny]", 1)],
  ["p", "Previous refusal", () => step("#view [data-stop=deny]", -1)],
  ["]", "Next sandbox", () => follow("#sandboxes a", 1)],
  ["[", "Previous sandbox", () => follow("#sandboxes a", -1)],
  ["1", "Timeline", () => all("[data-key=tab-timeline]")[0]?.click()],
  ["2", "Events", () => all("[data-key=tab-events]")[0]?.click()],
  ["3", "Changes", () => all("[data-key=tab-changes]")[0]?.click()],
  ["a", "Go to the waiting requests", () => all("#approvals .request")[0]?.focus()],
  ["t", "Light or dark", () => byId("theme").click()],
  ["?", "This list", showKeys],
];

function showKeys() {
  const keys = [["Enter", "Open the row"], ["Esc", "Close, or leave the search"], ...KEYS];
  const rows = keys.flatMap(([key, what]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, what)]);
  showDialog("keys", "Keys", h("dl", {}, ...rows));
}

export function startKeys() {
  byId("show-keys").addEventListener("click", showKeys);
  byId("skip").addEventListener("click", () => byId("view").focus());
  addEventListener("keydown", (event) => {
    if (event.metaKey || (event.ctrlKey && !event.altKey) || all("dialog[open]").length > 0) return;
    if (event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement) {
      const leaves = event.key === "Escape" || event.key === "Enter";
      if (leaves && event.target.id === "search") byId("view").focus();
      return;
    }
    const action = KEYS.find(([key]) => key === event.key)?.[2];
    if (!action) return;
    event.preventDefault();
    action();
  });
}
