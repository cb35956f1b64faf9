// Starts the page, and keeps it in step with the address and the daemon.

import { LockedOut, getOverview, getState, logIn } from "./api.js";
import { showApprovals } from "./approvals.js";
import { showChanges } from "./changes.js";
import { showCharts } from "./charts.js";
import { byId, fill, h, reconcile, toast } from "./dom.js";
import { filtersView, showEvents } from "./events.js";
import { setHome } from "./format.js";
import { startKeys } from "./keys.js";
import { chosenSandbox, currentRoute, linkTo, linkWith, periodStart } from "./route.js";
import { heading, sessionOf, showSandboxes } from "./sandboxes.js";
import { startTheme } from "./theme.js";
import { showTimeline } from "./timeline.js";

/** @typedef {import("./route.js").Route} Route */

const POLL_MILLISECONDS = 1000;
const TYPING_MILLISECONDS = 200;
const search = /** @type {HTMLInputElement} */ (byId("search"));
const range = /** @type {HTMLSelectElement} */ (byId("range"));

/** @type {import("./api.js").Overview | undefined} */
let overview;
/** @type {import("./feed.js").Feed | undefined} */
let feed;
let overviewBasis = "";
let isLocked = false;
let wake = () => {};

/** @type {(route: Route) => string} */
function tabOf(route) {
  if (route.tab === "changes" && route.session) return "changes";
  return route.tab === "events" || !chosenSandbox(route) ? "events" : "timeline";
}

/** Everything around the view. */
function showFrame() {
  const route = currentRoute();
  const session = overview && sessionOf(overview, route);
  const tabs = [
    { tab: "timeline", name: "Timeline", offered: Boolean(chosenSandbox(route)) },
    { tab: "events", name: "Events", offered: true },
    { tab: "changes", name: "Changes", offered: Boolean(session) },
  ];
  const links = tabs.flatMap(({ tab, name, offered }) => {
    const href = linkTo({
      sandbox: route.sandbox,
      tab,
      session: tab === "changes" ? session?.name : "",
    });
    const attributes = {
      href,
      "aria-current": tab === tabOf(route) && "page",
      "data-key": `tab-${tab}`,
    };
    return offered
      ? [{ key: tab, version: attributes, build: () => h("a", attributes, name) }]
      : [];
  });
  reconcile(byId("tabs"), links);
  const filters = { key: "filters", version: route, build: () => filtersView(route) };
  reconcile(byId("filters"), tabOf(route) === "events" ? [filters] : []);
  if (!overview) return;
  showSandboxes(byId("sandboxes"), overview, route);
  reconcile(byId("heading"), [heading(overview, route)]);
}

function showRoute() {
  const route = currentRoute();
  if (document.activeElement !== search) search.value = route.text;
  range.value = route.range;
  showFrame();
  feed?.close();
  feed = undefined;
  const view = byId("view");
  if (view.contains(document.activeElement)) view.focus();
  if (tabOf(route) === "changes") showChanges(view, route.session);
  if (tabOf(route) === "events") feed = showEvents(view, route);
  if (tabOf(route) === "timeline") feed = showTimeline(view, route.sandbox, Number(route.row) || 0);
  wake();
}

/**
 * Returns whether there is more to fetch at once.
 * @type {(state: import("./api.js").State) => Promise<boolean>}
 */
async function refreshOverview(state) {
  const route = currentRoute();
  const minute = Math.floor(Date.now() / 60000);
  const basis = JSON.stringify([state.newest, state.live, route.sandbox, route.range, minute]);
  if (basis === overviewBasis) return false;
  overview = await getOverview({ sandbox: chosenSandbox(route), since: periodStart(route) });
  overviewBasis = overview.progress < 1 ? "" : basis;
  if (!currentRoute().sandbox) {
    // At first the page shows the latest sandbox, and a live one before any other.
    const inside = overview.sandboxes.filter(({ id }) => id !== "outside");
    const sandbox = (inside.find(({ live }) => live) ?? inside[0])?.id ?? "all";
    location.replace(linkWith({ sandbox }));
    return true;
  }
  showFrame();
  showCharts(byId("charts"), overview, [route.sandbox, route.range]);
  return overview.progress < 1;
}

/** @type {() => Promise<boolean>} */
async function refresh() {
  const state = await getState();
  setHome(state.home);
  showApprovals(byId("approvals"), state.approvals, () => wake());
  const problems = [...new Set(state.problems)];
  reconcile(
    byId("problems"),
    problems.map((key) => ({ key, build: () => h("p.warning", {}, key) })),
  );
  if (document.hidden && overview) return false;
  feed?.follow(state.newest);
  return refreshOverview(state);
}

async function poll() {
  while (!isLocked) {
    const woken = new Promise((resolve) => (wake = () => resolve(null)));
    const hasMore = await refresh().catch(report);
    if (!hasMore)
      await Promise.race([woken, new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS))]);
  }
}

/** @type {(error: unknown) => void} */
function report(error) {
  if (isLocked) return;
  if (!(error instanceof LockedOut))
    return toast(error instanceof Error ? error.message : String(error));
  isLocked = true;
  feed?.close();
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  fill(byId("locked-cause"), error.message);
  byId("app").remove();
  byId("locked").hidden = false;
  document.title = "agentjail";
}

function startControls() {
  let typing = 0;
  search.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      const link = linkWith({ text: search.value.trim(), tab: "events", session: "", row: "" });
      if (currentRoute().text) location.replace(link);
      else location.hash = link;
    }, TYPING_MILLISECONDS);
  });
  range.addEventListener("change", () => {
    location.hash = linkWith({ range: range.value, since: "", until: "" });
  });
  document.addEventListener("visibilitychange", () => wake());
  startKeys();
}

addEventListener("error", (event) => report(event.error ?? event.message));
addEventListener("unhandledrejection", (event) => report(event.reason));
addEventListener("hashchange", () => {
  // A fresh link that is pasted into this tab changes only the fragment.
  if (location.hash.startsWith("#ticket=")) location.reload();
  else if (!isLocked) showRoute();
});
startTheme();
logIn().then(async () => {
  setHome((await getState()).home);
  byId("app").hidden = false;
  startControls();
  if (currentRoute().sandbox) showRoute();
  await poll();
}, report);
