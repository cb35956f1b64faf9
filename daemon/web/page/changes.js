// What a session changed in its copy of the project.

import { getChanges } from "./api.js";
import { fill, h, lines } from "./dom.js";
import { count, joined, sum } from "./format.js";

/** @typedef {import("./api.js").ChangedFile} ChangedFile */

const LINES_OPEN_AT_FIRST = 1500;
const MOST_LINES = 5000;

/** @type {(file: ChangedFile) => HTMLElement[]} */
function patchView(file) {
  const all = file.patch.replace(/\n$/, "").split("\n");
  const start = all.findIndex((line) => line.startsWith("@@"));
  const header = start === -1 ? all : all.slice(0, start);
  const modes = header.filter((line) => /^(old mode|new mode|new file mode (?!100644))/.test(line));
  const hunks = start === -1 ? [] : all.slice(start);
  let [before, after] = [0, 0];
  const rows = hunks.slice(0, MOST_LINES).map((line) => {
    const range = /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    if (range) [before, after] = [Number(range[1]), Number(range[2])];
    const kind = { "+": "added", "-": "removed", " ": "same" }[line[0]] ?? "hunk";
    const old = kind === "removed" || kind === "same" ? String(before++) : "";
    const now = kind === "added" || kind === "same" ? String(after++) : "";
    return h(
      `div.line.${kind}`,
      {},
      h("span", {}, old),
      h("span", {}, now),
      h("code", {}, lines(line)),
    );
  });
  const isCut = file.cut || hunks.length > MOST_LINES;
  const notes = [
    ...modes,
    file.binary && "A binary file.",
    isCut && "The rest is in: agentjailctl session diff",
  ];
  return [...rows, ...notes.filter(Boolean).map((note) => h("p.aside", {}, note))];
}

/** @type {(file: ChangedFile, open: boolean) => HTMLElement} */
function fileView(file, open) {
  const patch = h("div.patch");
  const toggle = () => patch.hasChildNodes() || fill(patch, ...patchView(file));
  const summary = h(
    "summary",
    { "data-stop": file.withheld ? "deny" : true },
    h("code", {}, file.oldPath && `${file.oldPath} → `, file.path),
    h("span.badge", {}, file.status),
    file.withheld && h("span.badge.deny", {}, "withheld"),
    h("span.added", {}, `+${file.added}`),
    h("span.removed", {}, `−${file.removed}`),
  );
  const withheld = file.withheld && h("p.warning", {}, `Apply leaves this out: ${file.withheld}`);
  return h("details.file", { open, toggle }, summary, withheld, patch);
}

/** @type {(view: HTMLElement, session: string) => Promise<void>} */
export async function showChanges(view, session) {
  const page = h("div.changes", {}, h("p.empty", {}, "Comparing…"));
  view.replaceChildren(page);
  const changes = await getChanges(session).catch((error) => {
    fill(page, h("p.empty", {}, error.message));
  });
  if (!changes) return;
  const { files, commits, notices, leftOut } = changes;
  let room = LINES_OPEN_AT_FIRST;
  const totals = joined(
    `${count(files.length + leftOut, "file")} changed`,
    `+${sum(files.map((file) => file.added))} −${sum(files.map((file) => file.removed))}`,
    commits.length > 0 && count(commits.length, "commit"),
  );
  const again = h("button.quiet", { click: () => showChanges(view, session) }, "Compare again");
  const apply = h("code", {}, `agentjailctl session apply ${session}`);
  fill(
    page,
    h("div.title", {}, h("h2", {}, totals), again),
    files.length + commits.length > 0 && h("p.aside", {}, "To take them into the project: ", apply),
    ...notices.map((notice) => h("p.warning", {}, notice)),
    ...commits.map(({ id, subject }) => h("p.commit", {}, h("code", {}, id.slice(0, 8)), subject)),
    ...files.map((file) => fileView(file, (room -= file.added + file.removed + 6) > 0)),
    leftOut > 0 && h("p.aside", {}, `${leftOut} more are in: agentjailctl session diff`),
  );
}
