// The list of sandboxes and sessions, and the heading of the chosen one.

import { h, reconcile } from "./dom.js";
import {
  ago,
  baseName,
  compact,
  count,
  detail,
  duration,
  joined,
  moment,
  shortPath,
} from "./format.js";
import { linkTo, linkToEvents } from "./route.js";

/** @typedef {import("./api.js").Overview} Overview */
/** @typedef {import("./api.js").Sandbox} Sandbox */
/** @typedef {import("./dom.js").Keyed} Keyed */
/** @typedef {import("./route.js").Route} Route */
/** @typedef {{href: string, current: boolean, name: string, note: string, live?: boolean, refusals?: number}} Item */

/** @type {(sandbox: Sandbox) => string} */
function nameOf({ id, launch }) {
  if (!launch) return id === "outside" ? "Outside any sandbox" : id;
  if (launch.rule === "permish") return `permish ${launch.subject}`;
  return detail(launch, "agent") || launch.subject;
}

/**
 * The session that the route names, or that its sandbox belongs to.
 * @type {(overview: Overview, route: Route) => import("./api.js").Session | undefined}
 */
export function sessionOf({ sessions }, route) {
  return sessions.find(({ id, name }) =>
    route.session ? name === route.session : id && route.sandbox.startsWith(id),
  );
}

/** @type {(key: string, item: Item) => Keyed} */
function itemView(key, item) {
  const { href, current, name, note, live, refusals } = item;
  const build = () =>
    h(
      "a",
      { href, "aria-current": current && "page", "data-key": key },
      h("span.name", {}, live && h("i.live", { role: "img", "aria-label": "Live" }), name),
      refusals
        ? h("span.badge.deny", { title: count(refusals, "refusal") }, compact(refusals))
        : null,
      note && h("span.note", {}, note),
    );
  return { key, version: item, build };
}

/** @type {(title: string, items: Keyed[]) => Keyed[]} */
function group(title, items) {
  return items.length > 0 ? [{ key: title, build: () => h("h2", {}, title) }, ...items] : [];
}

/** @type {(parent: HTMLElement, overview: Overview, route: Route) => void} */
export function showSandboxes(parent, { sandboxes, sessions, leftOut }, route) {
  /** @type {(sandbox: Sandbox) => Keyed} */
  const sandboxItem = (sandbox) => {
    const { id, live, refusals, launch } = sandbox;
    const note = joined(
      baseName(detail(launch, "project")),
      live ? count(sandbox.calls, "call") : ago(sandbox.last),
    );
    const current = route.sandbox === id && !route.session;
    return itemView(id, {
      href: linkTo({ sandbox: id }),
      current,
      name: nameOf(sandbox),
      note,
      live,
      refusals,
    });
  };
  const sessionItems = sessions.map(({ id, name, state, project }) => {
    const sandbox = sandboxes.find((each) => id && each.id.startsWith(id))?.id ?? "all";
    const href = linkTo({ sandbox, session: name, tab: "changes" });
    const note = joined(baseName(project), state);
    return itemView(`session-${name}`, { href, current: route.session === name, name, note });
  });
  const current = route.sandbox === "all" && !route.session;
  const inside = sandboxes.filter(({ id }) => id !== "outside");
  // Live ones keep their places while they work.
  const live = inside
    .filter((sandbox) => sandbox.live)
    .sort((one, other) => other.first - one.first || one.id.localeCompare(other.id));
  const rest = `${compact(leftOut)} older ones are found by search.`;
  reconcile(parent, [
    itemView("all", { href: linkTo({ sandbox: "all" }), current, name: "All activity", note: "" }),
    ...group("Live", live.map(sandboxItem)),
    ...group("Sessions", sessionItems),
    ...group("Ended", inside.filter((sandbox) => !sandbox.live).map(sandboxItem)),
    ...(leftOut > 0 ? [{ key: "rest", version: rest, build: () => h("p.aside", {}, rest) }] : []),
    ...group("Other", sandboxes.filter(({ id }) => id === "outside").map(sandboxItem)),
  ]);
}

/** @type {(sandbox: Sandbox) => string} */
function stateOf({ live, launch, exit }) {
  if (live) return "Live";
  if (launch?.verdict === "deny") return "Not launched";
  return exit
    ? joined(`Ran for ${duration(Number(exit.details.milliseconds))}`, exit.reason)
    : "Ended";
}

/** @type {(overview: Overview, route: Route) => Keyed} */
export function heading(overview, route) {
  const sandbox = overview.sandboxes.find(({ id }) => id === route.sandbox);
  const session = sessionOf(overview, route);
  const live = overview.sandboxes.filter((each) => each.live).length;
  const build = () => {
    if (!sandbox) {
      const hint =
        overview.sandboxes.length > 0
          ? `${live || "None"} live now`
          : "Start a sandbox with: agentjail claude";
      const title = session?.name ?? (route.sandbox === "all" ? "All activity" : route.sandbox);
      return h(
        "div",
        {},
        h("div.title", {}, h("h1", {}, title)),
        h("p", {}, session ? shortPath(session.project) : hint),
      );
    }
    const { id, launch, refusals } = sandbox;
    const href = linkToEvents({ verdict: "deny" });
    const tier = detail(launch, "tier");
    const enclosing = detail(launch, "enclosing");
    const about = joined(
      shortPath(detail(launch, "project")),
      session && `session ${session.name}`,
      `started ${moment(sandbox.first)}`,
      tier && `tier ${tier}`,
      id,
    );
    return h(
      "div",
      {},
      h(
        "div.title",
        {},
        h("h1", {}, nameOf(sandbox)),
        id !== "outside" &&
          h(sandbox.live ? "span.badge.allow" : "span.badge", {}, stateOf(sandbox)),
        refusals > 0 &&
          h("a.badge.deny", { href, "data-key": "refusals" }, count(refusals, "refusal")),
      ),
      h(
        "p",
        {},
        id === "outside" ? "Changes of policy, and hooks of agents that run unconfined" : about,
        enclosing && h("a", { href: linkTo({ sandbox: enclosing }) }, ` · inside ${enclosing}`),
      ),
    );
  };
  return {
    key: "heading",
    version: [sandbox, session, route.sandbox, route.range, live, overview.sandboxes.length],
    build,
  };
}
