// Turns one sandbox's rows into its story: each model reply, its tool calls, and what they led to.

import { detail } from "./format.js";

/**
 * @typedef {import("./api.js").Row} Row
 * @typedef {{row: Row, link: "id" | "order" | "none", effects: Row[]}} Call
 * @typedef {{row: Row, isReply: boolean, calls: Call[]}} Entry
 *   A reply with its calls; a call with no reply, which is then `row` too; or any other row.
 */

const EFFECT_KINDS = ["net", "file", "approval"];

/**
 * A reply's row is written when it ends.
 * @type {(row: Row) => number}
 */
const startOf = (row) => row.time - Number(row.details.elapsed_ms ?? 0) * 1000;

/** @type {(row: Row) => boolean} */
const isReply = (row) => row.kind === "provider" && Boolean(row.details.reply || row.details.tools);

/**
 * The hook's note to the model of a refusal during a call.
 * @type {(row: Row) => boolean}
 */
const isExplanation = (row) => row.details.explained !== undefined;

/** @type {(row: Row) => boolean} */
const isCall = (row) => row.kind === "hook" && !isExplanation(row);

/** @type {(row: Row) => string} */
const hostOf = (row) => row.subject.replace(/^\S+ /, "").replace(/(:443|:80)?(\/.*)?$/s, "");

/**
 * Finds each call's reply. An agent may start a call while the reply still streams, so by ID the
 * order of the rows does not matter. Some agents give their hook no ID, or one of their own.
 * @type {(calls: Row[], replies: Row[]) => Map<Row, [Row, "id" | "order"]>}
 */
function findReplies(calls, replies) {
  /** @type {Map<string, Row[]>} */
  const byCallId = new Map();
  for (const reply of replies) {
    for (const id of detail(reply, "call_ids").split(" ").filter(Boolean)) {
      byCallId.set(id, [...(byCallId.get(id) ?? []), reply]);
    }
  }
  /** @type {(call: Row, among: Row[]) => Row | undefined} */
  const latestBefore = (call, among) => among.filter((reply) => startOf(reply) <= call.time).at(-1);

  /** @type {Map<Row, [Row, "id" | "order"]>} */
  const found = new Map();
  for (const call of calls) {
    const named = byCallId.get(detail(call, "call_id")) ?? [];
    if (named.length > 0) found.set(call, [latestBefore(call, named) ?? named[0], "id"]);
  }
  const linkedById = new Set([...found.values()].map(([reply]) => reply));
  const calling = replies.filter((reply) => reply.details.tools);
  for (const call of calls.filter((each) => !found.has(each))) {
    const reply = latestBefore(call, calling);
    if (reply && !linkedById.has(reply)) found.set(call, [reply, "order"]);
  }
  return found;
}

/**
 * The gateway's own connection says nothing that its reply does not.
 * @type {(row: Row, replies: Row[]) => boolean}
 */
function carriesReply(row, replies) {
  if (row.kind !== "net" || row.verdict !== "allow" || row.subject.includes(" ")) return false;
  return replies.some(
    (reply) =>
      startOf(reply) - 1000 <= row.time && row.time <= reply.time && hostOf(reply) === hostOf(row),
  );
}

/** @type {(rows: Row[]) => Entry[]} */
export function linkRows(rows) {
  /** @type {(row: Row) => number} */
  const placeOf = (row) => (isReply(row) ? startOf(row) : row.time);
  const ordered = [...rows].sort(
    (one, other) => placeOf(one) - placeOf(other) || one.id - other.id,
  );
  const replies = ordered.filter(isReply);
  const replyOf = findReplies(ordered.filter(isCall), replies);

  /** @type {Map<Row, Entry>} */
  const entries = new Map();
  /** @type {(row: Row) => Entry} */
  const entryOf = (row) => {
    const entry = entries.get(row) ?? { row, isReply: isReply(row), calls: [] };
    entries.set(row, entry);
    return entry;
  };
  /** @type {Map<string, Call>} By call ID, command, or approval request. */
  const known = new Map();
  /** @type {(row: Row, command: string) => string} */
  const keyOf = (row, command) => `${detail(row, "call_id")} ${command}`;
  // A connection has no call ID. It belongs to the latest call that was let through, until the
  // agent next turns to the model that made that call.
  /** @type {Call | undefined} */
  let running;

  for (const row of ordered) {
    const request = `request ${detail(row, "request")}`;
    if (isCall(row)) {
      const [reply, link] = replyOf.get(row) ?? [row, "none"];
      /** @type {Call} */
      const call = { row, link, effects: [] };
      entryOf(reply).calls.push(call);
      known.set(keyOf(row, row.subject), call);
      if (row.verdict !== "deny") running = call;
    } else if (isReply(row)) {
      const caller = running && replyOf.get(running.row)?.[0];
      if (!caller || caller.details.model === row.details.model) running = undefined;
      entryOf(row);
    } else if (isExplanation(row)) {
      const call = known.get(keyOf(row, detail(row, "explained")));
      const isRepeat = (/** @type {Row} */ effect) =>
        effect.verdict === "deny" && effect.rule === row.rule && effect.subject === row.subject;
      if (!call) entryOf(row);
      else if (!call.effects.some(isRepeat)) call.effects.push(row);
    } else if (!carriesReply(row, replies)) {
      const call = EFFECT_KINDS.includes(row.kind) ? (known.get(request) ?? running) : undefined;
      if (call) call.effects.push(row);
      else entryOf(row);
      if (call && row.details.request) known.set(request, call);
    }
  }
  return [...entries.values()];
}
