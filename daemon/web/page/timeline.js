// One sandbox's story, oldest first.

import { h, lines, reconcile } from "./dom.js";
import { Feed } from "./feed.js";
import { clock, compact, day, detail, duration, joined } from "./format.js";
import { linkRows } from "./link.js";
import { opener, rowView } from "./rows.js";

/** @typedef {import("./link.js").Call} Call */
/** @typedef {import("./link.js").Entry} Entry */
/** @typedef {import("./api.js").Row} Row */

/** @type {(call: Call) => HTMLElement} */
function callView({ row, link, effects }) {
  const refused = effects.some((effect) => effect.verdict === "deny");
  const waits = effects.at(-1)?.verdict === "ask";
  const list = effects.map((effect) => h("li", {}, rowView(effect)));
  return h(
    "div.call",
    { "data-link": link, "data-outcome": refused ? "deny" : waits ? "ask" : row.verdict },
    rowView(row),
    list.length > 0 && h("ul.effects", { "aria-label": "While it ran" }, ...list),
  );
}

/** @type {(reply: Row, calls: Call[]) => HTMLElement} */
function replyView(reply, calls) {
  /** @type {(name: string, word: string) => string | false} */
  const tokens = (name, word) =>
    Boolean(reply.details[name]) && `${compact(Number(reply.details[name]))} ${word}`;
  const figures = joined(
    tokens("input_tokens", "in"),
    tokens("cache_read_tokens", "cached"),
    tokens("output_tokens", "out"),
    duration(Number(reply.details.elapsed_ms ?? 0)),
    calls.some((call) => call.link === "order") && "linked by order",
  );
  const [text, tools] = [detail(reply, "reply"), detail(reply, "tools")];
  return opener(
    "div.reply",
    reply,
    h("div.meta", {}, h("b", {}, detail(reply, "model") || "Model"), h("span", {}, figures)),
    text && h("p", {}, lines(text.trim())),
    tools && calls.length === 0 && h("p.aside", {}, `Called ${tools}; the hook has no row for it`),
  );
}

/** @type {(entry: Entry) => HTMLElement} */
function entryView({ row, isReply, calls }) {
  const content = calls.map(callView);
  if (isReply) content.unshift(replyView(row, calls));
  return h(
    isReply ? "li.entry.turn" : "li.entry",
    { "data-verdict": row.verdict },
    h("time", {}, clock(row.time)),
    h("div.content", {}, ...(content.length > 0 ? content : [rowView(row)])),
  );
}

/** @type {(entries: Entry[]) => import("./dom.js").Keyed[]} */
function withDays(entries) {
  let shown = day(Date.now() * 1000);
  return entries.flatMap((entry) => {
    const version = entry.calls.map((call) => [call.row.id, call.effects.map((row) => row.id)]);
    const item = { key: String(entry.row.id), version, build: () => entryView(entry) };
    const name = day(entry.row.time);
    if (name === shown) return [item];
    shown = name;
    return [{ key: `day-${entry.row.id}`, build: () => h("li.day", {}, name) }, item];
  });
}

/**
 * Stays at the newest row while the person does; `around` opens it at that row instead.
 * @type {(view: HTMLElement, sandbox: string, around: number) => Feed}
 */
export function showTimeline(view, sandbox, around) {
  const list = h("ol.timeline");
  view.replaceChildren(list);
  let isSought = around > 0;
  let wasInThePast = false;
  const isAtEnd = (/** @type {number} */ height) =>
    view.scrollHeight - view.scrollTop - height < 40;
  // A request that appears above takes room from the view.
  let height = view.clientHeight;
  new ResizeObserver((_, observer) => {
    if (!list.isConnected) return observer.disconnect();
    if (isAtEnd(height)) view.scrollTop = view.scrollHeight;
    height = view.clientHeight;
  }).observe(view);
  const render = () => {
    const follows = isAtEnd(height) && around === 0 && !wasInThePast;
    wasInThePast = feed.hasNewer;
    const anchor = list.querySelector(".entry");
    const anchorTop = anchor?.getBoundingClientRect().top ?? 0;
    const items = [...feed.end("older"), ...withDays(linkRows(feed.rows)), ...feed.end("newer")];
    const empty = { key: "empty", build: () => h("li.empty", {}, "Nothing is recorded for it.") };
    reconcile(list, items.length > 0 ? items : [empty]);
    if (follows) view.scrollTop = view.scrollHeight;
    else if (anchor?.isConnected) view.scrollTop += anchor.getBoundingClientRect().top - anchorTop;
    if (isSought && !feed.searching) {
      isSought = false;
      // A row that only repeats another is not shown; the one before it stands in.
      const before = feed.rows.filter((row) => row.id <= around).reverse();
      const target = before
        .map((row) => list.querySelector(`[data-key="row-${row.id}"]`))
        .find(Boolean);
      target?.scrollIntoView({ block: "center" });
      if (target instanceof HTMLElement) target.focus();
      target?.classList.add("sought");
      around = 0;
    }
  };
  const feed = new Feed({ sandbox }, render, around);
  return feed;
}
