// This module shows each agent's plans in order, with the replans between them.

import { h } from "./dom.js";
import { counted, mark, withSpaces } from "./format.js";
import { graph } from "./graph.js";

const SIGNS = { dropped: "−", added: "+", changed: "~" };

export function plans(agents, limit, showMore, context) {
  const card = ({ id, stages }) => {
    const agent = context.spans.get(id);
    return h(
      "section.card.plans",
      { "data-key": id, "aria-label": `Plans of ${agent.label}` },
      h("header", mark(agent.state), h("h2", agent.label), h("small", agent.text)),
      h(
        "div.stages",
        stages.map((stage) => (stage.kind === "plan" ? plan(stage, context) : replan(stage))),
      ),
    );
  };
  return [
    agents.slice(0, limit).map(card),
    agents.length > limit &&
      h(
        "button",
        { onclick: showMore },
        `Plans of ${counted(agents.length - limit, "more agent")}`,
      ),
  ];
}

function plan({ id, steps }, context) {
  return h(
    "div.plan",
    { "data-key": id },
    h("h3", context.spans.get(id).label),
    steps.length ? graph(steps, context) : h("p.dim", "No steps: the planner had nothing to try."),
  );
}

function replan({ id, trigger, detail, changes }) {
  const line = ({ change, tool, was, now }) =>
    h(
      "li",
      { "data-change": change },
      h("span", { role: "img", "aria-label": change }, SIGNS[change]),
      h("span", h("b", tool), now ?? was, now && was && h("small", `was ${was}`)),
    );
  return h(
    "div.replan",
    { "data-key": id },
    h("h3", `Replan: ${withSpaces(trigger)}`),
    h("p", detail),
    changes.length > 0 && h("ul.changes", changes.map(line)),
  );
}
