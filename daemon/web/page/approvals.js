// The requests that wait for the person.

import { answerRequest } from "./api.js";
import { byId, facts, h, reconcile, toast } from "./dom.js";
import { clock, joined, shortPath } from "./format.js";
import { linkTo } from "./route.js";

/** @typedef {import("./api.js").Approval} Approval */

const FILES_SHOWN = 8;

// A sandbox decides when its requests come and go, so it could slide one under a click that was
// meant for another. Nothing is approved until the list has stood still for this long.
const STEADY_MILLISECONDS = 800;

/** @type {Record<string, string>} */
const WISHES = {
  bypass: "wants to run a command outside the sandbox",
  server: "wants to start a server outside the sandbox",
  host: "wants to connect to a host",
  tool: "wants to make a tool call",
};

let shownIds = "";
let steadyTimer = 0;

/** @type {(approval: Approval, onAnswer: () => void) => HTMLElement} */
function requestView(approval, onAnswer) {
  const { id, kind, files, subject } = approval;
  /** @type {(name: string, answer: string, label: string) => HTMLElement} */
  const button = (name, answer, label) => {
    const click = async (/** @type {{currentTarget: HTMLElement}} */ event) => {
      if (event.currentTarget.getAttribute("aria-disabled") === "true") return;
      await answerRequest(id, answer);
      toast(`${answer === "reject" ? "Rejected" : "Approved"}: ${subject}`);
      byId("view").focus({ preventScroll: true });
      onAnswer();
    };
    return h(name, { click, "data-answer": answer }, label);
  };
  const more = files.length > FILES_SHOWN ? ` and ${files.length - FILES_SHOWN} more` : "";
  const asker = h(
    "a",
    { href: linkTo({ sandbox: approval.sandbox }) },
    approval.agent || "A sandbox",
  );
  const title = h("h2", {}, asker, ` ${WISHES[kind] ?? "waits for you"}`);
  const note = joined(shortPath(approval.project), `until ${clock(approval.expires)}`);
  return h(
    "article.request",
    { tabindex: -1, "aria-label": `Request ${id}` },
    h("div.title", {}, title, h("span", {}, note)),
    h("pre", {}, subject),
    facts([
      [kind === "bypass" ? "Its reason" : "Reason", approval.reason],
      ["Directory", approval.directory !== approval.project && shortPath(approval.directory)],
      ["Program", shortPath(approval.program)],
      ["Depends on", files.slice(0, FILES_SHOWN).map(shortPath).join(", ") + more],
    ]),
    ...approval.warnings.map((warning) => h("p.warning", {}, warning)),
    h(
      "div.answers",
      {},
      button("button.reject", "reject", "Reject"),
      button("button.primary", "once", "Approve once"),
      button(
        "button",
        "session",
        kind === "bypass" ? "Every bypass of this sandbox" : "For this sandbox",
      ),
      button(
        "button",
        "always",
        files.length > 0 ? "Until those files change" : "Always in this project",
      ),
    ),
  );
}

/** @type {(parent: HTMLElement, approvals: Approval[], onAnswer: () => void) => void} */
export function showApprovals(parent, approvals, onAnswer) {
  const ids = approvals.map(({ id }) => id).join(" ");
  if (ids === shownIds) return;
  const isNews = approvals.some(({ id }) => !shownIds.includes(id));
  shownIds = ids;
  reconcile(
    parent,
    approvals.map((each) => ({ key: each.id, build: () => requestView(each, onAnswer) })),
  );
  document.title = approvals.length > 0 ? `(${approvals.length}) agentjail` : "agentjail";
  if (isNews) toast("A request waits for you. Press a to go to it.");

  const hold = (/** @type {boolean} */ held) => {
    for (const button of parent.querySelectorAll("button:not(.reject)")) {
      button.setAttribute("aria-disabled", String(held));
    }
  };
  hold(true);
  clearTimeout(steadyTimer);
  steadyTimer = setTimeout(() => hold(false), STEADY_MILLISECONDS);
}
