// This module builds the side panel that shows the details of one span.

import { h } from "./dom.js";
import { duration, mark, number } from "./format.js";
import { promptSection } from "./prompt.js";

/** Returns the contents of a span's details. `extra` comes after what the call gave. */
export function detailsOf(span, details, extra) {
  const took = span.start == null ? 0 : span.end - span.start;
  const facts = [
    ["State", span.state],
    span.kept && ["Kept", "from the run that was forked"],
    took > 0 && !span.kept && ["Took", duration(took)],
    span.kind === "agent" && ["Tokens", number(span.tokens)],
    ...(details?.facts ?? []),
  ].filter(Boolean);
  return [
    details?.error && h("p.bad", details.error),
    details?.sections?.map(({ title, text, fault }) => [
      h("h3", title),
      h(fault ? "pre.bad" : "pre", text),
    ]),
    extra,
    details && promptSection(details, details.parts),
    h(
      "dl.pairs",
      facts.map(([name, value]) => [h("dt", name), h("dd", value)]),
    ),
  ];
}

export function detailsPanel(span, details, extra, close) {
  return h(
    "aside.card.details",
    { "aria-label": "Details" },
    h(
      "header",
      mark(span.state),
      h("h2", span.label),
      h("button.quiet", { onclick: close }, "Close"),
    ),
    detailsOf(span, details, extra),
  );
}
