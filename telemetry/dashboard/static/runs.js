// This module draws the page that lists runs, with its filters and totals.

import { batchCard } from "./batches.js";
import { draw, h } from "./dom.js";
import { ago, counted, money, number, pill, STATUSES, timeOf, withSpaces } from "./format.js";
import { currentRoute, link, runLink } from "./route.js";
import { tiles, totals } from "./totals.js";

const AGES = { 3600: "Last hour", 86400: "Last day", 604800: "Last week", 2592000: "Last 30 days" };

export function runsPage(main, data, filter) {
  const { query } = currentRoute();
  document.title = "Runs · trio-supervisor";
  const isFiltered = Object.keys(query).length > 0;
  // The welcome text must not replace a focused filter, even one that was just emptied.
  if (!data.runs.length && !isFiltered && !main.querySelector(".filters :focus")) {
    return draw(main, welcome(data.store_flag));
  }
  draw(
    main,
    h("h1", query.batch ? "A batch" : "Runs"),
    query.batch ? data.batch && batchCard(data.batch, true) : tiles(data.totals),
    h(
      "div.split",
      h(
        "section.card",
        { "aria-label": "Runs" },
        filters(data, query, filter),
        data.runs.length ? table(data.runs) : noMatches(),
        pager(data, query),
      ),
      h("aside.stack", causes(data, query), totals(data.totals)),
    ),
  );
}

const CAUSES_SHOWN = 8;

/** Returns the card that groups what went wrong. A click shows only that cause's runs. */
function causes({ causes: all, totals: { partial } }, query) {
  const item = ({ id, kind, text, runs }) =>
    h(
      "li",
      { "data-key": id },
      h(
        "a",
        {
          href: link("/", { ...query, offset: 0, cause: query.cause === id ? "" : id }),
          "aria-current": query.cause === id && "true",
        },
        h("b.figure", number(runs)),
        h("span", h("b", withSpaces(kind)), h("small", text)),
      ),
    );
  const rest = all.slice(CAUSES_SHOWN);
  return (
    all.length > 0 &&
    h(
      "section.card.by-cause",
      { "aria-label": "By cause" },
      h("h2", "What went wrong", partial && h("small", " in the newest 1,000")),
      h("ul", all.slice(0, CAUSES_SHOWN).map(item)),
      rest.length > 0 &&
        h("details", h("summary", counted(rest.length, "rarer cause")), h("ul", rest.map(item))),
    )
  );
}

function welcome(storeFlag) {
  return h(
    "section.empty",
    h("h1", "No runs yet"),
    h(
      "p",
      "Start one in the folder where you started the dashboard. It will appear here as it goes.",
    ),
    h("pre.command", `supervisor run FILE.py "Your task"${storeFlag}`),
    h("p", "In a checkout, this one needs no key. It replans, and asks you to approve a refund:"),
    h("pre.command", `supervisor run examples/refund_desk.py "Order 17 came broken."${storeFlag}`),
    h("p", "From Python, pass ", h("code", "store="), ", or the run is kept only in memory."),
  );
}

function noMatches() {
  return h("p.nothing", "No run matches. ", h("a", { href: "#/" }, "Clear the filters"));
}

function filters(data, query, filter) {
  const dropdown = (name, label, anyLabel, options) =>
    h(
      "select",
      { "aria-label": label, onchange: (event) => filter({ [name]: event.target.value }) },
      [["", anyLabel], ...options].map(([value, text]) =>
        h("option", { value, "data-key": value, selected: value === (query[name] ?? "") }, text),
      ),
    );
  const names = (known, chosen) =>
    [...new Set([...known, chosen].filter(Boolean))].map((name) => [name, name]);
  return h(
    "div.filters",
    h("input", {
      type: "search",
      value: query.search,
      "data-own": true,
      placeholder: "Search tasks, ids and failures",
      "aria-label": "Search runs",
      oninput: (event) => filter({ search: event.target.value }),
    }),
    dropdown(
      "status",
      "Status",
      "Any status",
      Object.entries({ ...STATUSES, incomplete: "Done, but incomplete" }),
    ),
    dropdown("agent", "Agent", "Any agent", names(data.agents, query.agent)),
    dropdown("subagent", "Subagent", "Any subagent", names(data.subagents, query.subagent)),
    dropdown("age", "Started", "Any time", Object.entries(AGES)),
  );
}

function table(runs) {
  const row = (run) =>
    h(
      "tr",
      { "data-key": run.id },
      h(
        "td",
        pill(run.status, Boolean(run.trouble)),
        run.in_doubt && h("span.pill", { "data-state": "failed" }, "In doubt"),
      ),
      h(
        "td.task",
        h("a", { href: runLink(run.id) }, run.task || run.id),
        run.inputs && h("small", run.inputs),
        h(
          "small",
          `${run.agent} · ${run.id}`,
          run.conversation != null && " · in a conversation",
          run.replans > 0 && ` · ${counted(run.replans, "replan")}`,
        ),
        run.trouble &&
          h(
            "small.why",
            { "data-state": run.status === "failed" ? "failed" : "warning" },
            run.trouble,
          ),
      ),
      h("td.figure.wide", ago(run.started)),
      h("td.figure", timeOf(run)),
      h("td.figure.wide", number(run.tokens)),
      h("td.figure.wide", money(run.cost)),
    );
  return h(
    "table.runs",
    h(
      "thead",
      h(
        "tr",
        h("th", "Status"),
        h("th", "Task"),
        h("th.figure.wide", "Started"),
        h("th.figure", "Time"),
        h("th.figure.wide", "Tokens"),
        h("th.figure.wide", "Cost"),
      ),
    ),
    h("tbody", runs.map(row)),
  );
}

function pager({ offset, page, more, runs }, query) {
  const pageLink = (start, text) =>
    h("a.button", { href: link("/", { ...query, offset: start }) }, text);
  return (
    (offset > 0 || more) &&
    h(
      "nav.pager",
      { "aria-label": "Pages" },
      h("span", runs.length > 0 && `${number(offset + 1)}–${number(offset + runs.length)}`),
      offset > 0 && pageLink(Math.max(offset - page, 0), "Newer"),
      more && pageLink(offset + page, "Older"),
    )
  );
}
