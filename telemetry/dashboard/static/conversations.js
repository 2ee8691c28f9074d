// This module draws the list of conversations, and one conversation as its turns.

import { draw, h } from "./dom.js";
import { ago, counted, money, number, pill, totalCost, withSpaces } from "./format.js";
import { link, runLink } from "./route.js";

export function conversationsPage(main, { conversations, most }) {
  document.title = "Conversations · trio-supervisor";
  if (!conversations.length) {
    const how = [
      "Give runs the same ",
      h("code", "conversation"),
      ", or use ",
      h("code", "supervisor chat"),
      ".",
    ];
    return draw(main, h("section.empty", h("h1", "No conversations yet"), h("p", how)));
  }
  const row = (each) =>
    h(
      "tr",
      { "data-key": each.id },
      h("td.figure", counted(each.runs, "turn")),
      h(
        "td.task",
        h("a", { href: link("/conversation", { id: each.id }) }, each.task || each.id),
        h("small", `${each.agent} · ${each.id}`),
        each.statuses.failed > 0 &&
          h("small.why", { "data-state": "failed" }, `${number(each.statuses.failed)} failed`),
      ),
      h("td.figure", ago(each.latest)),
      h("td.figure.wide", number(each.tokens)),
      h("td.figure.wide", totalCost(each)),
    );
  const headings = [
    h("th"),
    h("th", "First task"),
    h("th.figure", "Latest"),
    h("th.figure.wide", "Tokens"),
    h("th.figure.wide", "Cost"),
  ];
  draw(
    main,
    h("h1", "Conversations"),
    h(
      "section.card",
      h("table.runs", h("thead", h("tr", headings)), h("tbody", conversations.map(row))),
      conversations.length === most && h("p.nothing", `These are the ${most} that were used last.`),
    ),
  );
}

export function conversationPage(main, conversation, showMore) {
  const { id, runs, turns, tokens } = conversation;
  document.title = `${id} · trio-supervisor`;
  draw(
    main,
    h(
      "div.inbox.stack",
      h(
        "p.dim",
        `${counted(runs, "turn")} · ${number(tokens)} tokens · ${totalCost(conversation)}`,
      ),
      h("h1", "Conversation ", h("bdi", id)),
      turns.length < runs &&
        h("p.nothing", h("button", { onclick: showMore }, "Show earlier turns")),
      turns.map(turn),
    ),
  );
}

function turn(run) {
  const effect = ({ call, status }) =>
    h("li", h("code", call), " ", h("small", withSpaces(status)));
  return h(
    "article.turn",
    { "data-key": run.id },
    h("p.asked", run.task),
    h(
      "div.card.answered",
      run.answer != null && h("p.said", run.answer),
      run.troubles.map((text) => h("p.bad", text)),
      run.waits.length > 0 && h("p", `It waits for a decision on ${run.waits.join(", ")}.`),
      run.effects.length > 0 && h("ul", { "aria-label": "Effects" }, run.effects.map(effect)),
      h(
        "small",
        pill(run.status, run.troubles.length > 0),
        " ",
        h("a", { href: runLink(run.id) }, `${run.agent} · ${run.id}`),
        " · ",
        ago(run.started),
        ` · ${number(run.tokens)} tokens · ${money(run.cost)}`,
      ),
    ),
  );
}
