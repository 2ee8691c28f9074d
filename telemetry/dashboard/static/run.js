// This module draws the page of one run, both in the live dashboard and in an exported file.

import { detailsPanel } from "./details.js";
import { draw, h } from "./dom.js";
import { forkSection } from "./fork.js";
import { clipped, date, money, number, timeOf } from "./format.js";
import { outcome } from "./outcome.js";
import { plans } from "./plans.js";
import { requestCard } from "./request.js";
import { requestsToShow, updateAndPauseForms } from "./request_list.js";
import { currentRoute, link, runLink, updateQuery } from "./route.js";
import { signalCard } from "./signal.js";
import { waterfall } from "./waterfall.js";

const PLANS_AT_ONCE = 6;

/**
 * Returns a function that draws the run from its latest data. `host` holds the actions that are
 * available: always `details`, and in the live dashboard also those that decide, fork and copy a
 * link.
 */
export function runPage(main, host) {
  let run, spans, details;
  let selected = currentRoute().query.span;
  // Plans are drawn only after the outcome and the timeline above them have been painted.
  let plansShown = 0;
  const timeline = waterfall((id) => select(id, true));

  function select(id, reveal = false) {
    [selected, details] = [id, null];
    updateQuery({ span: id });
    show();
    if (id) timeline.reveal(id, reveal);
    fetchDetails();
  }

  async function fetchDetails() {
    const id = selected;
    if (!spans.has(id)) return;
    const found = await host.details(id).catch((error) => ({ error: error.message }));
    // The answer is dropped if the user has selected another span or left the page.
    if (id !== selected || !timeline.element.isConnected) return;
    details = found;
    show();
  }

  function morePlans() {
    plansShown += PLANS_AT_ONCE;
    show();
  }

  function show() {
    const context = { spans, selected, select };
    const span = spans.get(selected);
    updateAndPauseForms(main, () =>
      draw(
        main,
        heading(run, host),
        outcome(run, context),
        requestsToShow(main, run.requests).map((request) =>
          requestCard(request, { ...host, select }),
        ),
        run.waits.filter(({ signal }) => signal).map((wait) => signalCard(run, wait, host)),
        h(
          "div.work",
          { "data-open": Boolean(span), "data-wide": Boolean(span && details?.prompt) },
          h(
            "div.stack",
            h("div.slot", { "data-own": true }),
            plansShown > 0 && plans(run.plans, plansShown, morePlans, context),
          ),
          span &&
            detailsPanel(
              span,
              details,
              details?.fork && forkSection(run, details.fork, host.startFork),
              close,
            ),
        ),
      ),
    );
    // The timeline is attached only once, as moving it would reset its focus and scroll position.
    if (!timeline.element.isConnected) main.querySelector(".slot").append(timeline.element);
    timeline.show(run, selected);
  }

  function close() {
    select(undefined);
    timeline.focus();
  }

  main.onkeydown = (event) => {
    if (event.key === "Escape" && selected && timeline.element.isConnected) close();
  };

  return (view) => {
    const isFirst = !run;
    run = view;
    spans = new Map(run.spans.map((span) => [span.id, span]));
    document.title = `${clipped(run.task, 60)} · trio-supervisor`;
    show();
    if (isFirst)
      requestAnimationFrame(() => setTimeout(() => timeline.element.isConnected && morePlans()));
    if (isFirst && spans.has(selected)) timeline.reveal(selected, true);
    fetchDetails();
  };
}

/** Returns the links to the runs that this one belongs with, and a field to compare it with any. */
function relations(run) {
  const sideBySide = (a, b) => link("/compare", { a, b });
  const { id, fork } = run;
  const onsubmit = (event) => {
    event.preventDefault();
    location.hash = sideBySide(id, event.target.elements[0].value.trim());
  };
  return h(
    "div.relations",
    run.conversation != null &&
      h("a", { href: link("/conversation", { id: run.conversation }) }, "Its conversation"),
    run.batch && h("a", { href: link("/", { batch: run.batch }) }, "Its batch"),
    fork &&
      h(
        "span",
        "A fork of ",
        h("a", { href: runLink(fork.run) }, fork.run),
        ` at ${fork.at} (`,
        h("a", { href: sideBySide(fork.run, id) }, "side by side"),
        ")",
      ),
    run.forks
      .filter((other) => other !== fork?.run)
      .map((other) =>
        h(
          "span",
          fork ? "Related: " : "Its fork ",
          h("a", { href: runLink(other) }, other),
          " (",
          h("a", { href: sideBySide(id, other) }, "side by side"),
          ")",
        ),
      ),
    h(
      "form",
      { onsubmit, "data-own": true },
      h("input", {
        type: "text",
        required: true,
        placeholder: "Compare with run…",
        "aria-label": "Compare with run",
      }),
    ),
  );
}

function heading(run, { copyLink }) {
  const fact = (label, value) => h("div", h("dt", label), h("dd", value));
  const title = clipped(run.task, 120);
  const isLong = title !== run.task;
  return h(
    "header.heading",
    h(
      "div.title",
      h(
        "p.dim",
        `${run.agent} · `,
        h("code", run.id),
        ` · ${date(run.started)}`,
        copyLink && [" · ", h("button.link", { onclick: copyLink }, "Copy link")],
      ),
      h(isLong ? "h1.long" : "h1", title),
      copyLink && relations(run),
      (isLong || run.inputs) &&
        h(
          "details",
          h("summary", isLong ? "Whole task and inputs" : "Inputs"),
          isLong && h("pre", run.task),
          run.inputs && h("pre", run.inputs),
        ),
    ),
    h(
      "dl.facts",
      fact("Time", timeOf(run)),
      fact("Model calls", [
        number(run.model_calls),
        run.failed_calls > 0 && h("small.bad", ` +${number(run.failed_calls)} failed`),
      ]),
      fact("Tool calls", number(run.tool_calls)),
      fact("Replans", number(run.replans)),
      fact("Tokens", number(run.tokens)),
      fact("Cost", money(run.cost)),
    ),
  );
}
