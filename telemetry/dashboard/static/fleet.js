// This module builds the tables of workers and queues, for stores that have them.

import { h } from "./dom.js";
import { ago, number } from "./format.js";
import { figureTable } from "./totals.js";

export function fleet({ workers, queues }) {
  const worker = ({ name, agents, busy, seen }) => [
    [name, h("small", agents.join(", "))],
    number(Number(busy)),
    ago(seen),
  ];
  return [
    figureTable("Workers", ["Worker", "Busy", "Seen"], workers.map(worker)) ||
      h(
        "section.card",
        h("h2", "Workers"),
        h("p.nothing", "None is running. Start one with ", h("code", "supervisor worker FILE.py")),
      ),
    figureTable(
      "Queues",
      ["Agent", "Queued", "Running"],
      queues.map(({ agent, queued, running }) => [agent, number(queued), number(running)]),
    ),
  ];
}
