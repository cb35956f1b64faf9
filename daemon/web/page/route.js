// What the page shows lives in the address's fragment, so that Back and reload work.

const BLANK = {
  sandbox: "", // An ID, "outside", or "all".
  session: "",
  tab: "",
  row: "", // The timeline opens at this row.
  text: "",
  kind: "",
  verdict: "",
  range: "", // Seconds.
  since: "",
  until: "",
};

/** @typedef {typeof BLANK} Route */

/** @type {() => Route} */
export function currentRoute() {
  const given = new URLSearchParams(location.hash.slice(1));
  const route = { ...BLANK };
  for (const key of /** @type {(keyof Route)[]} */ (Object.keys(BLANK))) {
    route[key] = given.get(key) ?? "";
  }
  return route;
}

/**
 * A link that keeps only the period.
 * @type {(route: Partial<Route>) => string}
 */
export function linkTo(route) {
  const entries = Object.entries({ range: currentRoute().range, ...route });
  return `#${new URLSearchParams(entries.filter(([, value]) => value))}`;
}

/**
 * A link that keeps the rest.
 * @type {(change: Partial<Route>) => string}
 */
export const linkWith = (change) => linkTo({ ...currentRoute(), ...change });

/**
 * A link to this sandbox's events.
 * @type {(filter: Partial<Route>) => string}
 */
export function linkToEvents(filter) {
  return linkTo({ sandbox: currentRoute().sandbox, tab: "events", ...filter });
}

/** @type {(route: Route) => string} */
export const chosenSandbox = (route) => (route.sandbox === "all" ? "" : route.sandbox);

/** @type {(route: Route) => number} */
export function periodStart(route) {
  const seconds = Number(route.range);
  return seconds > 0 ? Math.max(Math.round(Date.now() - seconds * 1000), 0) * 1000 : 0;
}
