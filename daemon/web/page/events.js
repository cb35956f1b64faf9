// The rows that match the search and the filters, newest first.

import { h, reconcile } from "./dom.js";
import { Feed } from "./feed.js";
import { moment } from "./format.js";
import { chosenSandbox, linkTo, linkWith, periodStart } from "./route.js";
import { KINDS, VERDICTS, rowView } from "./rows.js";

/** @typedef {import("./route.js").Route} Route */

/** @type {(route: Route) => HTMLElement} */
export function filtersView(route) {
  const verdicts = Object.entries({ "": "All", ...VERDICTS }).map(([verdict, name]) => {
    const current = route.verdict === verdict && "true";
    return h("a", { href: linkWith({ verdict }), "aria-current": current, "data-key": name }, name);
  });
  const kinds = Object.entries({ "": "Every kind", ...KINDS }).map(([value, name]) =>
    h("option", { value, selected: route.kind === value }, name),
  );
  const change = (/** @type {{target: HTMLSelectElement}} */ event) => {
    location.hash = linkWith({ kind: event.target.value });
  };
  const span = Number(route.since) > 0 && `From ${moment(Number(route.since))} ✕`;
  return h(
    "div.filters",
    {},
    span && h("a.chip", { href: linkWith({ since: "", until: "" }) }, span),
    h("div.segments", { role: "group", "aria-label": "Verdict" }, ...verdicts),
    h("select", { change, "aria-label": "Kind", "data-key": "kind" }, ...kinds),
  );
}

/** @type {(row: import("./api.js").Row, namesSandbox: boolean) => HTMLElement} */
function eventView(row, namesSandbox) {
  const href = linkTo({ sandbox: row.sandbox, row: String(row.id) });
  const link = h("a", { href, title: "Show in the timeline" }, moment(row.time));
  const place = h("div.when", {}, link, namesSandbox && h("span", {}, row.sandbox.slice(0, 8)));
  return h("li.event", {}, place, rowView(row));
}

/** @type {(view: HTMLElement, route: Route) => Feed} */
export function showEvents(view, route) {
  const list = h("ol.events");
  view.replaceChildren(list);
  const sandbox = chosenSandbox(route);
  const wider = sandbox && h("a", { href: linkWith({ sandbox: "all" }) }, "Look in every sandbox");
  const render = () => {
    const rows = [...feed.rows].reverse();
    const events = rows.map((row) => ({
      key: String(row.id),
      build: () => eventView(row, !sandbox),
    }));
    const items = [...events, ...feed.end("older")];
    const empty = { key: "empty", build: () => h("li.empty", {}, "No row matches. ", wider) };
    reconcile(list, items.length > 0 ? items : [empty]);
  };
  const { text, kind, verdict, until } = route;
  const since = route.since || periodStart(route);
  const feed = new Feed({ sandbox, text, kind, verdict, since, until }, render);
  return feed;
}
