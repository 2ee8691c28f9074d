// This module builds the side panel that shows the details of one span.

import { h } from "./dom.js";
import { duration, mark, number } from "./format.js";

export function detailsPanel(span, details, close) {
  const took = span.start == null ? 0 : span.end - span.start;
  const facts = [
    ["State", span.state],
    took > 0 && ["Took", duration(took)],
    span.kind === "agent" && ["Tokens", number(span.tokens)],
    ...(details?.facts ?? []),
  ].filter(Boolean);
  return h(
    "aside.card.details",
    { "aria-label": "Details" },
    h(
      "header",
      mark(span.state),
      h("h2", span.label),
      h("button.quiet", { onclick: close }, "Close"),
    ),
    details?.error && h("p.bad", details.error),
    details?.sections?.map(({ title, text, fault }) => [
      h("h3", title),
      h(fault ? "pre.bad" : "pre", text),
    ]),
    h(
      "dl.pairs",
      facts.map(([name, value]) => [h("dt", name), h("dd", value)]),
    ),
  );
}
