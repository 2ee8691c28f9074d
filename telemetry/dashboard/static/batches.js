// This module shows batches: how far each has got, and what it has cost.

import { command } from "./command.js";
import { draw, h } from "./dom.js";
import { ago, counted, number, STATUSES, stateOf, totalCost } from "./format.js";
import { link } from "./route.js";

export function batchesPage(main, { batches }) {
  document.title = "Batches · trio-supervisor";
  if (!batches.length) {
    const how = [
      h("code", "supervisor batch"),
      " runs an agent on each row of a file or a folder.",
    ];
    return draw(main, h("section.empty", h("h1", "No batches yet"), h("p", how)));
  }
  draw(
    main,
    h("h1", "Batches"),
    batches.map((batch) => batchCard(batch, false)),
  );
}

/** `isOwnPage` says that the batch's rows are listed below the card. */
export function batchCard(batch, isOwnPage) {
  const { id, rows, runs, unread, statuses } = batch;
  const present = Object.keys(STATUSES).filter((status) => statuses[status]);
  const notStarted = rows - runs - unread;
  const ended = (statuses.done ?? 0) + (statuses.failed ?? 0) + (statuses.cancelled ?? 0) + unread;
  const share = (state, count) => h("i", { "data-state": state, style: `flex:${count}` });
  const count = (status) =>
    h(
      "a.pill",
      { "data-state": stateOf(status), href: link("/", { batch: id, status }) },
      `${STATUSES[status]} ${number(statuses[status])}`,
    );
  return h(
    "article.card.batch",
    { "data-key": id, "aria-label": "Batch" },
    h("h2", h("a", { href: link("/", { batch: id }) }, batch.task || id)),
    h("small", [batch.agent, batch.out].filter(Boolean).join(" · "), " · ", ago(batch.latest)),
    h(
      "div.progress",
      {
        role: "progressbar",
        "aria-valuemax": rows,
        "aria-valuenow": ended,
        "aria-label": "Rows that have ended",
      },
      present.map((status) => share(stateOf(status), statuses[status])),
      unread > 0 && share("failed", unread),
      notStarted > 0 && h("i", { style: `flex:${notStarted}` }),
    ),
    h(
      "div.buttons",
      h("span", `${number(ended)} of ${counted(rows, "row")} ended`),
      present.map(count),
      notStarted > 0 && h("span.dim", `${number(notStarted)} not started`),
      h("span.spent", `${number(batch.tokens)} tokens · `, h("b", totalCost(batch))),
    ),
    unread > 0 &&
      h("p.bad", `${counted(unread, "row")} could not be read. The output file says why.`),
    isOwnPage &&
      ended < rows &&
      batch.command && [
        h("p.dim", "If it is not running, this goes on with it:"),
        command(batch.command),
      ],
  );
}
