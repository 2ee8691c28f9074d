// This module builds the card that shows what a request asks, why, and on what evidence.

import { decisionForm } from "./decision.js";
import { h } from "./dom.js";
import { age, date } from "./format.js";
import { requestKey } from "./request_list.js";
import { runLink } from "./route.js";

// An argument with more characters than this gets the whole width of the card.
const LONG_ARGUMENT = 300;
const KIND_LABELS = {
  approval: "Approval",
  plan: "Plan",
  question: "Question",
  in_doubt: "In doubt",
  interrupted: "Interrupted",
};

function heading({ kind, agent, tool }) {
  if (kind === "in_doubt") return ["Did ", h("code", tool), " happen?"];
  if (kind === "interrupted") return ["The process stopped during ", h("code", tool)];
  if (kind === "approval") return [`${agent} asks to call `, h("code", tool)];
  return kind === "plan" ? `${agent} asks to run this plan` : `${agent} has a question`;
}

/**
 * Returns the card. `select` is passed only on the run's own page, and an exported page passes no
 * `decide`, so its cards have no form.
 */
export function requestCard(request, { decide, fetchDecision, select }) {
  const { run, kind, why, note, evidence } = request;
  const evidenceItem = ({ span, call, text, failed }) =>
    h(
      "li",
      select
        ? h("button.link", { onclick: () => select(span, true) }, call)
        : h("a", { href: runLink(run, span) }, call),
      h(failed ? "pre.bad" : "pre", text),
    );
  const argumentRow = ([name, value], index) => {
    const source = request.sources[index];
    const origin =
      source && h(source.includes("nowhere") ? "div.source.bad" : "div.source", `from ${source}`);
    return [h("dt", name), h("dd", value), origin];
  };
  return h(
    "article.card.request",
    {
      "data-key": requestKey(request),
      "data-state": ["in_doubt", "interrupted"].includes(kind) ? "warning" : "waiting",
    },
    h(
      "header",
      h("span.pill", KIND_LABELS[kind]),
      h("h2", heading(request)),
      h(
        "small",
        kind === "interrupted" ? "Begun " : "Asked ",
        age(request.at),
        request.expires_at && ` · expires ${date(request.expires_at)}`,
      ),
      !select &&
        h(
          "p.origin",
          h("a", { href: runLink(run) }, request.task || run),
          h("small", ` ${request.top} · ${run}`),
        ),
    ),
    h(
      "div.grounds",
      { "data-long": request.args.some(([, value]) => value.length > LONG_ARGUMENT) },
      h(
        "div.what",
        h("h3", { plan: "Steps", question: "Question" }[kind] ?? "Arguments"),
        request.question && h("p.question", request.question),
        h("dl.pairs", request.args.map(argumentRow)),
        note && h("p.remark", note),
        request.key && [h("h3", "Idempotency key, to look it up by"), h("code", request.key)],
        why && [h("h3", "Why, in the model's words"), h("blockquote", why)],
      ),
      h(
        "div.evidence",
        h("h3", "Evidence, from the journal"),
        evidence.length
          ? h("ul", evidence.map(evidenceItem))
          : h("p.dim", "No tool had run before this."),
      ),
    ),
    decide && decisionForm(request, { decide, fetchDecision }),
    decide && h("p.carrier", request.carrier),
  );
}
