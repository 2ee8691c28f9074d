// Workers and queues, on a store that has them.

import { h } from "./dom.js";
import { ago, number } from "./format.js";
import { figures } from "./totals.js";

export function fleet({ workers, queues }) {
  const worker = ({ name, agents, busy, seen }) =>
    [[name, h("small", agents.join(", "))], number(Number(busy)), ago(seen)];
  return [
    figures("Workers", ["Worker", "Busy", "Seen"], workers.map(worker)) ||
      h("section.card", h("h2", "Workers"),
        h("p.nothing", "None is running. Start one with ", h("code", "supervisor worker FILE.py"))),
    figures("Queues", ["Agent", "Queued", "Running"],
      queues.map(({ agent, queued, running }) => [agent, number(queued), number(running)])),
  ];
}
