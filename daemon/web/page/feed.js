import { getRows } from "./api.js";
import { h } from "./dom.js";

/** @typedef {import("./api.js").Row} Row */
/** @typedef {import("./api.js").Query} Query */

const ENOUGH_ROWS = 50;
const MOST_ROWS = 2000;

/** A run of the rows that match a query, oldest first, which grows at either end. */
export class Feed {
  /** @type {Row[]} */
  rows = [];
  hasOlder = true;
  hasNewer = false;
  searching = true;
  #query;
  #onChange;
  #olderCursor = 0;
  #newerCursor = 0;
  #closed = false;
  #work = Promise.resolve();

  /**
   * Starts with the newest rows, or with those around the row `around`.
   * @param {Query} query
   * @param {() => void} onChange
   */
  constructor(query, onChange, around = 0) {
    this.#query = query;
    this.#onChange = onChange;
    if (around > 0) [this.#olderCursor, this.#newerCursor] = [around + 1, around];
    this.#inTurn(async () => {
      if (around > 0) await this.#readNewer();
      await this.#readOlder();
    });
  }

  close() {
    this.#closed = true;
  }

  /**
   * Takes in what was recorded since, unless the feed stands in the past.
   * @param {number} newest
   */
  follow(newest) {
    if (this.searching || this.hasNewer || newest === this.#newerCursor) return;
    this.#inTurn(async () => {
      await this.#readNewer();
      if (!this.hasNewer) return;
      // The log grows faster than anyone reads.
      [this.rows, this.#olderCursor, this.hasNewer] = [[], 0, false];
      await this.#readOlder();
    });
  }

  /**
   * What stands at one end of the list.
   * @type {(end: "older" | "newer") => import("./dom.js").Keyed[]}
   */
  end(end) {
    if (!(end === "older" ? this.hasOlder : this.hasNewer)) return [];
    const busy = end === "older" && this.searching;
    const click = () =>
      busy || this.#inTurn(() => (end === "older" ? this.#readOlder() : this.#readNewer()));
    const label = busy ? "Searching…" : `Show ${end}`;
    const button = () => h("button", { click, "data-key": end, "data-stop": true }, label);
    return [{ key: end, version: busy, build: () => h("li.more", {}, button()) }];
  }

  /** @param {() => Promise<void>} task */
  #inTurn(task) {
    const done = this.#work.then(task).finally(() => {
      this.searching = false;
      if (!this.#closed) this.#onChange();
    });
    this.#work = done.catch(reportError);
  }

  // The daemon searches a stretch of the log at a time, so a rare match takes several calls.
  async #readOlder() {
    this.searching = true;
    for (let found = 0; found < ENOUGH_ROWS && !this.#closed; this.#onChange()) {
      const page = await getRows({ ...this.#query, before: this.#olderCursor });
      if (this.#closed) return;
      if (this.#olderCursor === 0) this.#newerCursor = page.newest;
      this.rows.unshift(...page.rows.reverse());
      [this.#olderCursor, this.hasOlder] = [page.cursor, page.more];
      found = page.more ? found + page.rows.length : Infinity;
    }
  }

  async #readNewer() {
    const page = await getRows({ ...this.#query, after: this.#newerCursor });
    const isAnotherLog = page.newest < this.#newerCursor;
    this.rows.push(...page.rows);
    [this.#newerCursor, this.hasNewer] = [page.cursor, page.more || isAnotherLog];
    if (isAnotherLog) this.#newerCursor = 0;
    if (this.rows.length <= MOST_ROWS) return;
    this.rows = this.rows.slice(-MOST_ROWS);
    [this.#olderCursor, this.hasOlder] = [this.rows[0].id, true];
  }
}
