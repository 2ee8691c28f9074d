// This module draws the page of workers and their queues.

import { draw, h } from "./dom.js";
import { ago, number } from "./format.js";
import { figureTable } from "./totals.js";

export function workersPage(main, { fleet }) {
  document.title = "Workers · trio-supervisor";
  const start = ["give ", h("code", "supervisor worker"), " the file of your agents."];
  if (!fleet) {
    return draw(
      main,
      h(
        "section.empty",
        h("h1", "This store lists no workers"),
        h("p", "On SQLite, a run is executed by the program or the command that started it."),
        h("p", "To carry on runs that were interrupted, decided or are due, ", start),
        h("p", "A PostgreSQL store lists its workers and their queues here."),
      ),
    );
  }
  const worker = ({ name, agents, busy, seen }) => [
    [name, h("small", agents.join(", "))],
    number(Number(busy)),
    ago(seen),
  ];
  const served = new Set(fleet.workers.flatMap(({ agents }) => agents));
  const queue = ({ agent, queued, running }) => [
    [agent, !served.has(agent) && h("small.bad", "No worker serves it.")],
    number(queued),
    number(running),
  ];
  draw(
    main,
    h(
      "div.inbox.stack",
      h("h1", "Workers"),
      figureTable("Running", ["Worker", "Busy", "Seen"], fleet.workers.map(worker)) ||
        h("section.card", h("p.nothing", "None is running. To start one, ", start)),
      figureTable("Queues", ["Agent", "Queued", "Running"], fleet.queues.map(queue)),
    ),
  );
}
