// Verdicts, hosts and tokens over time.

import { h, reconcile, svg } from "./dom.js";
import { compact, count, duration, joined, moment, sum } from "./format.js";
import { linkToEvents } from "./route.js";

/** @typedef {import("./api.js").Charts} Charts */
/** @typedef {{name: string, colour: string, values: number[], href?: string}} Series */

const WIDTH = 300;

/** @type {(series: Series[]) => number} */
function peakOf(series) {
  return Math.max(
    0,
    ...series[0].values.map((_, step) => sum(series.map((each) => each.values[step]))),
  );
}

/**
 * Stacked bars. A click on one lists its events.
 * @type {(charts: Charts, series: Series[], height: number) => SVGElement}
 */
function bars(charts, series, height) {
  const slot = WIDTH / series[0].values.length;
  const scale = (height - 2 * series.length) / (peakOf(series) || 1);
  const columns = series[0].values.map((_, step) => {
    const since = charts.start + step * charts.step;
    const present = series.filter((each) => each.values[step] > 0);
    if (present.length === 0) return null;
    let y = height;
    const pieces = present.map(({ colour, values }) => {
      const size = Math.max(values[step] * scale, 2); // One refusal among thousands still shows.
      y -= size;
      return svg("rect", {
        class: colour,
        x: (step + 0.12) * slot,
        y,
        width: slot * 0.76,
        height: size,
      });
    });
    const counts = present.map((each) => `${each.values[step].toLocaleString()} ${each.name}`);
    const click = () => {
      location.hash = linkToEvents({ since: String(since), until: String(since + charts.step) });
    };
    const target = svg("rect", { class: "target", x: step * slot, width: slot, height });
    return svg(
      "g",
      { click },
      svg("title", {}, joined(moment(since), ...counts)),
      target,
      ...pieces,
    );
  });
  const totals = series.map((each) => `${sum(each.values)} ${each.name}`).join(", ");
  const frame = { viewBox: `0 0 ${WIDTH} ${height}`, preserveAspectRatio: "none", height };
  return svg("svg", { ...frame, role: "img", "aria-label": `Over time: ${totals}` }, ...columns);
}

/** @type {(charts: Charts) => HTMLElement} */
function axis(charts) {
  const end = charts.start + charts.allow.length * charts.step;
  const labels = [moment(charts.start), `${duration(charts.step / 1000)} a bar`, moment(end)];
  return h("div.axis", {}, ...labels.map((label) => h("span", {}, label)));
}

/** @type {(title: string, note: string, ...content: import("./dom.js").Child[]) => HTMLElement} */
function card(title, note, ...content) {
  const heading = h("div.title", {}, h("h2", {}, title), h("span", {}, note));
  return h("section.card", { "aria-label": title }, heading, ...content);
}

/** @type {(charts: Charts, series: Series[]) => HTMLElement[]} */
function plot(charts, series) {
  const totals = series.map(({ name, colour, values, href }) => {
    const total = h("b", { title: sum(values) }, compact(sum(values)));
    const label = h("span", {}, h(`i.${colour}`), name);
    return h(href ? "a" : "div", { href, "data-key": name }, total, label);
  });
  const peak = h("span.peak", {}, compact(peakOf(series)));
  return [
    h("div.totals", {}, ...totals),
    h("div.plot", {}, peak, bars(charts, series, 72)),
    axis(charts),
  ];
}

/** @type {(charts: Charts) => HTMLElement} */
function verdictsCard(charts) {
  const series = [
    { name: "allowed", colour: "allow", values: charts.allow },
    { name: "asked", colour: "ask", values: charts.ask },
    { name: "refused", colour: "deny", values: charts.deny },
  ].map((each) => ({ ...each, href: linkToEvents({ verdict: each.colour }) }));
  return card("Verdicts", "", ...plot(charts, series));
}

/** @type {(charts: Charts) => HTMLElement} */
function hostsCard(charts) {
  if (charts.hosts.length === 0) return card("Hosts", "", h("p.aside", {}, "No connections."));
  const hosts = charts.hosts.map(({ name, allow, deny }) => {
    const series = [
      { name: "allowed", colour: "allow", values: allow },
      { name: "refused", colour: "deny", values: deny },
    ];
    const link = h(
      "a",
      { href: linkToEvents({ text: name }), title: name, "data-key": name },
      name,
    );
    const total = h("span", { class: sum(deny) > 0 && "refused" }, compact(sum(allow) + sum(deny)));
    return h("li", {}, link, bars(charts, series, 18), total);
  });
  const isAll = charts.hostCount === hosts.length;
  const note = isAll ? "" : `${hosts.length} of ${compact(charts.hostCount)}`;
  return card("Hosts", note, h("ul.hosts", {}, ...hosts));
}

/** @type {(charts: Charts) => HTMLElement} */
function tokensCard(charts) {
  if (charts.modelCalls === 0) return card("Tokens", "", h("p.aside", {}, "No model calls."));
  const series = [
    { name: "input", colour: "input", values: charts.input },
    { name: "output", colour: "output", values: charts.output },
  ];
  const cached = sum(charts.cached) > 0 && `${compact(sum(charts.cached))} cached`;
  return card(
    "Tokens",
    joined(count(charts.modelCalls, "model call"), cached),
    ...plot(charts, series),
  );
}

/**
 * `scope` changes when the links must.
 * @type {(parent: HTMLElement, overview: import("./api.js").Overview, scope: unknown) => void}
 */
export function showCharts(parent, { charts, progress }, scope) {
  const note = `Reading the log: ${Math.floor(progress * 100)}%`;
  const reading = { key: "progress", version: note, build: () => h("p.aside.reading", {}, note) };
  const cards = [verdictsCard, hostsCard, tokensCard].map((make) => ({
    key: make.name,
    version: [charts, scope],
    build: () => make(charts),
  }));
  reconcile(parent, progress < 1 ? [...cards, reading] : cards);
}
