// This module shows totals for the runs that match the filters: overall, by agent and by tool.

import { h } from "./dom.js";
import { counted, duration, money, number } from "./format.js";

export function tiles({ runs, failed, tokens, cost, unpriced, partial }) {
  const tile = (label, value, remark) =>
    h("div.card", h("dt", label), h("dd", value, h("small", remark)));
  return h(
    "dl.tiles",
    tile(partial ? "Totals of the newest" : "Runs", partial ? counted(runs, "run") : number(runs)),
    tile(
      "Failed or interrupted",
      number(failed),
      failed > 0 && `${Math.round((100 * failed) / runs)}%`,
    ),
    tile("Tokens", number(tokens)),
    tile(
      "Cost",
      money(unpriced && !cost ? null : cost),
      unpriced > 0 && `${number(unpriced)} unpriced`,
    ),
  );
}

/** Returns a card with a table of a name and figures in each row, or false if there are no rows. */
export function figureTable(title, headings, rows) {
  const cells = (tag, [name, ...rest]) => [
    h(tag, name),
    rest.map((cell) => h(`${tag}.figure`, cell)),
  ];
  return (
    rows.length > 0 &&
    h(
      "section.card",
      { "data-key": title, "aria-label": title },
      h("h2", title),
      h(
        "table.figures",
        h("thead", h("tr", cells("th", headings))),
        h(
          "tbody",
          rows.map((row) => h("tr", cells("td", row))),
        ),
      ),
    )
  );
}

export function totals({ agents, tools }) {
  return [
    figureTable(
      "By agent",
      ["Agent", "Calls", "Tokens", "Cost"],
      agents
        .toSorted((a, b) => b[2] - a[2] || b[1] - a[1])
        .map(([name, calls, tokens, cost]) => [
          name,
          number(calls),
          number(tokens),
          money(cost || null),
        ]),
    ),
    figureTable(
      "By tool",
      ["Tool", "Calls", "Failed", "Mean"],
      tools
        .toSorted((a, b) => b[2] - a[2] || b[1] - a[1])
        .map(([name, calls, failed, seconds]) => [
          name,
          number(calls),
          failed ? h("b.bad", number(failed)) : "0",
          duration(seconds / calls),
        ]),
    ),
  ];
}
