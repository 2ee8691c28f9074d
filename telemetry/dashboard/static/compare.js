// This module draws two runs side by side, with the calls at the same path in the same row.

import { detailsOf } from "./details.js";
import { draw, h } from "./dom.js";
import { clipped, counted, duration, mark, money, number, pill } from "./format.js";
import { runLink } from "./route.js";

const ROWS_AT_ONCE = 300;

/** Pairs the spans by their ids. One that only the second run has follows the span before it. */
function paired(first, second) {
  const own = new Set(first.map(({ id }) => id));
  const others = new Map(second.map((span) => [span.id, span]));
  const following = new Map([[null, []]]);
  let last = null;
  for (const span of second) {
    if (own.has(span.id)) last = span.id;
    if (last === span.id) following.set(last, []);
    else following.get(last).push([undefined, span]);
  }
  const rows = first.flatMap((span) => [
    [span, others.get(span.id)],
    ...(following.get(span.id) ?? []),
  ]);
  return [...following.get(null), ...rows];
}

const differ = ([a, b]) => !a || !b || a.digest !== b.digest || a.state !== b.state;

/** Returns a function that draws the two runs from their latest data. */
export function comparePage(main, fetchDetails) {
  let runs, selected, details;
  let [shown, differencesOnly] = [ROWS_AT_ONCE, false];

  async function select(pair) {
    const { id } = pair.find(Boolean);
    [selected, details] = [selected === id ? null : id, null];
    show();
    const fetchOne = (span, side) =>
      span && fetchDetails(runs[side].id, id).catch((error) => ({ error: error.message }));
    const found = await Promise.all(pair.map(fetchOne));
    if (selected !== id || !main.querySelector(".compare")) return;
    details = found;
    show();
  }

  const cell = (span) =>
    span
      ? h(
          "span.name",
          { style: `--depth:${span.depth}` },
          mark(span.state),
          h("b", span.label),
          span.kept && h("small", "kept"),
          h("span.excerpt", [span.text, span.outcome].filter(Boolean).join(" → ")),
        )
      : h("span.name.dim", "–");

  function row(pair) {
    const { id } = pair.find(Boolean);
    return [
      h(
        "button.pair",
        {
          "data-key": id,
          "data-differs": differ(pair),
          "aria-expanded": String(id === selected),
          onclick: () => select(pair),
        },
        pair.map(cell),
      ),
      id === selected &&
        h(
          "div.both",
          { "data-key": `details ${id}` },
          pair.map((span, side) => h("div.side", span && detailsOf(span, details?.[side]))),
        ),
    ];
  }

  function show() {
    const all = paired(runs[0].spans, runs[1].spans);
    const rows = differencesOnly ? all.filter(differ) : all;
    const toggle = ({ target }) => {
      differencesOnly = target.checked;
      show();
    };
    const showMore = () => {
      shown += ROWS_AT_ONCE;
      show();
    };
    draw(
      main,
      h("h1", "Two runs, side by side"),
      h("div.both.heads", runs.map(head)),
      h(
        "section.card.compare",
        h(
          "header",
          h("h2", "Calls"),
          h("small", counted(all.filter(differ).length, "difference")),
          h("label", h("input", { type: "checkbox", onchange: toggle }), "Differences only"),
        ),
        rows.slice(0, shown).map(row),
        rows.length > shown && h("p.nothing", h("button", { onclick: showMore }, "Show more")),
      ),
    );
  }

  return (views) => {
    runs = views;
    document.title = "Two runs · trio-supervisor";
    show();
  };
}

function head(run) {
  const figures = [
    duration(run.seconds),
    counted(run.model_calls, "model call"),
    `${number(run.tokens)} tokens`,
    run.fork ? `${money(run.cost)}, beside what it kept` : money(run.cost),
  ];
  return h(
    "section.card.side",
    { "aria-label": run.id },
    h(
      "p",
      pill(run.status, run.missing.length + run.conflicts.length > 0),
      " ",
      h("a", { href: runLink(run.id) }, run.id),
    ),
    h("b", clipped(run.task, 120)),
    h("p.said", run.error?.message ?? run.output ?? ""),
    h("small", figures.join(" · ")),
  );
}
