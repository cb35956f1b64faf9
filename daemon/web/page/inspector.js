// Everything that was recorded in one row.

import { getBodies } from "./api.js";
import { facts, fill, h, lines, showDialog } from "./dom.js";
import { detail } from "./format.js";
import { linkTo } from "./route.js";

/** @type {(name: string) => boolean} */
const isHeaders = (name) => name.endsWith("_headers");

/** @type {(text: string) => string} */
function indented(text) {
  // Parsing would round a number this long.
  if (/[:,[]\s*-?\d{16}/.test(text)) return text;
  try {
    return JSON.stringify(JSON.parse(text), null, 2);
  } catch {
    return text;
  }
}

/**
 * Fetched when it is first opened.
 * @type {(id: number, side: "request" | "response") => HTMLElement}
 */
function body(id, side) {
  const text = h("pre", { tabindex: 0 });
  const toggle = async () => {
    if (!text.hasChildNodes()) fill(text, lines(indented((await getBodies(id))[side]) || "Empty"));
  };
  return h("details", { toggle }, h("summary", {}, `Body of the ${side}`), text);
}

/** @type {(row: import("./api.js").Row) => void} */
export function inspect(row) {
  /** @type {[string, string | number | undefined][]} */
  const fields = [
    ["time", new Date(row.time / 1000).toISOString()],
    ["sandbox", row.sandbox],
    ["kind", row.kind],
    ["verdict", row.verdict],
    ["rule", row.rule],
    ["reason", row.reason],
    ...Object.entries(row.details).filter(([name]) => !isHeaders(name)),
  ];
  const headers = Object.keys(row.details)
    .filter(isHeaders)
    .map((name) => {
      const title = h("summary", {}, `Headers of the ${name.split("_")[0]}`);
      return h("details", {}, title, h("pre", {}, lines(detail(row, name))));
    });
  const href = linkTo({ sandbox: row.sandbox, row: String(row.id) });
  const click = () => document.querySelector("dialog")?.close();
  showDialog(
    "inspector",
    `Row ${row.id}`,
    h("pre", { tabindex: 0 }, lines(row.subject)),
    h("p", {}, h("a", { href, click }, "Show in the timeline")),
    facts(fields.map(([name, value]) => [name, value !== "" && lines(String(value))])),
    ...headers,
    row.hasBodies && body(row.id, "request"),
    row.hasBodies && body(row.id, "response"),
  );
}
