// One audit row, as the timeline and the events both show it.

import { h, lines, printable, toast } from "./dom.js";
import { detail, shortPath } from "./format.js";
import { inspect } from "./inspector.js";

/** @typedef {import("./api.js").Row} Row */
/** @typedef {import("./dom.js").Child} Child */

/** @type {Record<string, string>} */
export const KINDS = {
  hook: "Tool call",
  net: "Network",
  file: "File",
  provider: "Model",
  approval: "Approval",
  launch: "Launch",
  exit: "Exit",
  policy: "Policy",
};

/** @type {Record<string, string>} */
export const VERDICTS = { allow: "Allowed", ask: "Asked", deny: "Refused" };

/** @type {(row: Row) => Child} */
function badge(row) {
  const isDecision =
    row.verdict !== "allow" || ["hook", "net", "file", "approval"].includes(row.kind);
  if (!isDecision || !Object.hasOwn(VERDICTS, row.verdict)) return null;
  if (row.details.monitor) return h("span.badge.ask", {}, "Monitored");
  if (row.rule === "network/unreachable") return h("span.badge.ask", {}, "Unreachable");
  return h(`span.badge.${row.verdict}`, {}, VERDICTS[row.verdict]);
}

/**
 * What opens a row's details, by click or by key.
 * @type {(name: string, row: Row, ...children: Child[]) => HTMLElement}
 */
export function opener(name, row, ...children) {
  const keydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    inspect(row);
  };
  const click = () => getSelection()?.toString() || inspect(row);
  const marks = { "data-key": `row-${row.id}`, "data-stop": row.verdict || true };
  return h(
    `${name}.opener`,
    { role: "button", tabindex: 0, click, keydown, ...marks },
    ...children,
  );
}

/** @type {(command: string) => HTMLElement} */
function remedy(command) {
  const click = () => navigator.clipboard.writeText(printable(command)).then(() => toast("Copied"));
  const copy = h("button.quiet", { click, "aria-label": `Copy ${command}` }, "Copy");
  return h("div.remedy", {}, h("span", {}, "To allow it"), h("code", {}, command), copy);
}

/**
 * A plain allow needs no reason.
 * @type {(row: Row) => Child}
 */
function explanation(row) {
  const isPlain =
    row.verdict === "allow" && !row.details.monitor && row.rule !== "network/unreachable";
  if (isPlain && row.kind !== "policy") {
    const tells = ["approval", "launch", "file"].includes(row.kind);
    return tells && row.reason && h("div.why", {}, h("p", {}, row.reason));
  }
  const cure = detail(row, "remedy");
  return h(
    "div.why",
    {},
    h("p", {}, h("code.rule", {}, row.rule), " ", row.reason),
    cure && remedy(cure),
  );
}

/** @type {(row: Row) => string} */
function labelOf(row) {
  if (row.kind !== "hook") return KINDS[row.kind] ?? row.kind;
  return row.details.explained === undefined ? detail(row, "tool") || KINDS.hook : "Explained";
}

/** @type {(row: Row) => HTMLElement} */
function subjectOf(row) {
  const tools = row.kind === "provider" && detail(row, "tools");
  const ending = row.kind === "exit" && row.verdict === "allow" && row.reason;
  const prose = detail(row, "reply") || (tools && `Called ${tools}`) || ending;
  return prose
    ? h("span.subject", {}, lines(prose))
    : h("code.subject", {}, lines(shortPath(row.subject)));
}

/** @type {(row: Row) => HTMLElement} */
export function rowView(row) {
  const label = h("span.label", { title: labelOf(row) }, labelOf(row));
  const head = opener("div.head", row, label, subjectOf(row), badge(row));
  return h(
    "div.row",
    { "data-kind": row.kind, "data-verdict": row.verdict },
    head,
    explanation(row),
  );
}
