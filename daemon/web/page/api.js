// Calls to the daemon (../api.cc), and the token that they need. Times are microseconds since 1970.

/**
 * @typedef {object} Row
 * @property {number} id
 * @property {number} time
 * @property {string} sandbox
 * @property {string} kind
 * @property {string} verdict
 * @property {string} rule
 * @property {string} subject
 * @property {string} reason
 * @property {Record<string, string | number | undefined>} details
 * @property {boolean} hasBodies
 *
 * @typedef {object} Approval
 * @property {string} id
 * @property {string} kind
 * @property {string} sandbox
 * @property {string} agent
 * @property {string} project
 * @property {string} subject
 * @property {string} directory
 * @property {string} program
 * @property {string} reason
 * @property {string[]} files
 * @property {string[]} warnings
 * @property {number} expires
 *
 * @typedef {object} Sandbox
 * @property {string} id
 * @property {boolean} live
 * @property {number} first
 * @property {number} last
 * @property {number} calls
 * @property {number} refusals
 * @property {Row | null} launch
 * @property {Row | null} exit
 *
 * @typedef {object} Charts
 * @property {number} start
 * @property {number} step
 * @property {number[]} allow
 * @property {number[]} ask
 * @property {number[]} deny
 * @property {number[]} input
 * @property {number[]} output
 * @property {number[]} cached
 * @property {number} modelCalls
 * @property {number} hostCount
 * @property {{name: string, allow: number[], deny: number[]}[]} hosts
 *
 * @typedef {object} ChangedFile
 * @property {string} path
 * @property {string} oldPath
 * @property {string} status
 * @property {boolean} binary
 * @property {number} added
 * @property {number} removed
 * @property {string} patch
 * @property {boolean} cut
 * @property {string} withheld
 *
 * @typedef {{id: string, name: string, state: string, project: string}} Session
 * @typedef {{id: string, subject: string}} Commit
 * @typedef {{files: ChangedFile[], leftOut: number, commits: Commit[], notices: string[]}} Changes
 * @typedef {{home: string, newest: number, live: string[], approvals: Approval[],
 *   problems: string[]}} State
 * @typedef {{progress: number, sandboxes: Sandbox[], leftOut: number, sessions: Session[],
 *   charts: Charts}} Overview
 * @typedef {{rows: Row[], cursor: number, more: boolean, newest: number}} RowPage
 * @typedef {Record<string, string | number>} Query
 */

/** The page has lost its access, for good. */
export class LockedOut extends Error {}

const PARKED = "parked";
let token = "";

/** @type {(method: string, name: string, query?: Query, secret?: string) => Promise<any>} */
async function call(method, name, query = {}, secret = token) {
  if (!secret) throw new LockedOut("This page has no access");
  const given = Object.entries(query).filter(([, value]) => value !== "");
  const search = new URLSearchParams(given.map(([key, value]) => [key, String(value)]));
  const response = await fetch(`/api/${name}?${search}`, {
    method,
    headers: { Authorization: `Bearer ${secret}` },
    credentials: "omit",
    keepalive: name === "leave",
  }).catch(() => null);
  if (!response) throw new LockedOut("The daemon no longer serves this page");
  if (response.status === 401) {
    throw new LockedOut(
      `This ${name === "login" ? "link was used, or" : "page's access"} has expired`,
    );
  }
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

/** Takes the ticket out of the address, or finds what the page left before a reload. */
export async function logIn() {
  const ticket = new URLSearchParams(location.hash.slice(1)).get("ticket");
  if (ticket !== null) history.replaceState(null, "", "/");
  const secret = ticket ?? sessionStorage.getItem(PARKED) ?? "";
  sessionStorage.removeItem(PARKED);
  token = (await call("POST", "login", {}, secret)).token;
  // A browser may write its storage to disk, so the token goes there only as it is about to die.
  addEventListener("pagehide", () => {
    sessionStorage.setItem(PARKED, token);
    call("POST", "leave").catch(() => {});
  });
  addEventListener("pageshow", (event) => event.persisted && location.reload());
}

/** @type {() => Promise<State>} */
export const getState = () => call("GET", "state");

/** @type {(query: Query) => Promise<Overview>} */
export const getOverview = (query) => call("GET", "overview", query);

/** @type {(query: Query) => Promise<RowPage>} */
export const getRows = (query) => call("GET", "rows", query);

/** @type {(id: number) => Promise<{request: string, response: string}>} */
export const getBodies = (id) => call("GET", "bodies", { id });

/** @type {(session: string) => Promise<Changes>} */
export const getChanges = (session) => call("GET", "changes", { session });

/** @type {(id: string, answer: string) => Promise<Approval>} */
export const answerRequest = (id, answer) => call("POST", "answer", { id, answer });
