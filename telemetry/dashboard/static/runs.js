// This module draws the page that lists runs, with its filters and totals.

import { draw, h } from "./dom.js";
import { fleet } from "./fleet.js";
import { ago, counted, duration, money, number, pill, STATUSES } from "./format.js";
import { currentRoute, link, runLink } from "./route.js";
import { tiles, totals } from "./totals.js";

const AGES = { 3600: "Last hour", 86400: "Last day", 604800: "Last week", 2592000: "Last 30 days" };

export function runsPage(main, data, filter) {
  const { query } = currentRoute();
  document.title = "Runs · trio-supervisor";
  const isFiltered = Object.keys(query).length > 0;
  // The welcome text must not replace a focused filter, even one that was just emptied.
  if (!data.runs.length && !isFiltered && !main.querySelector(".filters :focus")) {
    return draw(main, welcome(data.store_flag), data.fleet && fleet(data.fleet));
  }
  draw(
    main,
    h("h1", "Runs"),
    tiles(data.totals),
    h(
      "div.split",
      h(
        "section.card",
        { "aria-label": "Runs" },
        filters(data, query, filter),
        data.runs.length ? table(data.runs) : noMatches(),
        pager(data, query),
      ),
      h("aside.stack", data.fleet && fleet(data.fleet), totals(data.totals)),
    ),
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
  const agents = new Set([...data.agents, query.agent].filter(Boolean));
  return h(
    "div.filters",
    h("input", {
      type: "search",
      value: query.search,
      "data-own": true,
      placeholder: "Search tasks, agents and ids",
      "aria-label": "Search runs",
      oninput: (event) => filter({ search: event.target.value }),
    }),
    dropdown("status", "Status", "Any status", Object.entries(STATUSES)),
    dropdown(
      "agent",
      "Agent",
      "Any agent",
      [...agents].map((name) => [name, name]),
    ),
    dropdown("age", "Started", "Any time", Object.entries(AGES)),
  );
}

function table(runs) {
  const row = (run) =>
    h(
      "tr",
      { "data-key": run.id },
      h("td", pill(run.status, Boolean(run.trouble))),
      h(
        "td.task",
        h("a", { href: runLink(run.id) }, run.task || run.id),
        h(
          "small",
          `${run.agent} · ${run.id}`,
          run.replans > 0 && ` · ${counted(run.replans, "replan")}`,
        ),
        run.trouble &&
          h(
            "small.why",
            { "data-state": run.status === "done" ? "warning" : "failed" },
            run.trouble,
          ),
      ),
      h("td.figure.wide", ago(run.started)),
      h("td.figure", duration(run.seconds)),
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
