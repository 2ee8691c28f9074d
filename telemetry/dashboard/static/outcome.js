// This module builds the summary of how a run ended, why, and what to do next.

import { command } from "./command.js";
import { h } from "./dom.js";
import { counted, date, mark, stateOf, withSpaces } from "./format.js";

const CAUSES_SHOWN = 4;
const UNDONE_SHOWN = 10;
const FAILURES = {
  step_failed: "a step broke, and nothing made up for it",
  invalid_output: "the model's replies could not be used",
  invalid_input: "an input is missing or unreadable",
  model_error: "the model could not be reached, or refused",
  budget: "it ran out of budget",
  stuck: "it went round in circles",
  no_majority: "the vote had no majority",
  rejected: "a person rejected the plan",
  denied: "middleware denied it",
  worker_lost: "it kept killing its workers",
  internal_error: "its code raised an exception",
  journal_mismatch: "the code no longer fits the journal",
};

function waiting(run) {
  if (run.is_due) return { title: "Ready, and waiting to be carried on" };
  const title = run.waits.some(({ signal }) => signal) ? "Waiting for a signal" : "Sleeping";
  return { title: run.wake_at ? `${title} until ${date(run.wake_at)}` : title };
}

function summarize(run) {
  const gaps = [...run.missing, ...run.conflicts];
  if (run.queued) return { title: "Queued for a worker", state: "running" };
  switch (run.status) {
    case "failed":
      return {
        title: `Failed: ${FAILURES[run.error.kind] ?? withSpaces(run.error.kind)}`,
        text: run.error.message,
      };
    case "interrupted":
      return {
        title: run.in_effect.length
          ? `Interrupted inside ${run.in_effect.join(", ")}, which may have happened`
          : "Interrupted: its process stopped",
        text: `All that had finished is stored, and will not be repeated.${run.causes.length ? " It stopped in:" : ""}`,
      };
    case "cancelled":
      return { title: `Cancelled by ${run.cancelled_by}`, gaps };
    case "waiting":
      return waiting(run);
    case "waiting_for_human":
      return run.requests.length
        ? { title: `Waiting for ${counted(run.requests.length, "decision")}` }
        : { title: "Decided, and waiting to be carried on" };
    case "done":
      return gaps.length
        ? { title: "Done, but the answer is incomplete", state: "warning", gaps, text: run.output }
        : {
            title: run.replans ? `Done, after ${counted(run.replans, "replan")}` : "Done",
            text: run.output,
          };
    default:
      return { title: withSpaces(run.status).replace(/^./, (first) => first.toUpperCase()) };
  }
}

export function outcome(run, { spans, select }) {
  const { title, text, gaps, state = stateOf(run.status) } = summarize(run);
  const cause = ({ id, trail, text }) => {
    const span = spans.get(id);
    return h(
      "li",
      h(
        "button.cause",
        { onclick: () => select(id, true) },
        mark(span.state),
        h(
          "span",
          h(
            "span.dim",
            trail.map((name) => `${name} › `),
          ),
          h("b", span.label),
          text && ": ",
          h("bdi", text),
        ),
      ),
    );
  };
  const hidden = run.causes.length - CAUSES_SHOWN;
  return h(
    "section.outcome",
    { "data-state": state, "aria-label": "Outcome" },
    h("h2", { "aria-live": "polite" }, mark(state), title),
    gaps?.length > 0 &&
      h(
        "ul.gaps",
        gaps.map((gap) => h("li", gap)),
      ),
    gaps && text && h("h3", "Its answer"),
    text && h("p.said", text),
    !run.queued &&
      run.causes.length > 0 &&
      h(
        "ul.causes",
        hidden > 0 && h("li.dim", `${hidden} more in the timeline, then:`),
        run.causes.slice(-CAUSES_SHOWN).map(cause),
      ),
    run.undone.length > 0 && [
      h("h3", "Undone"),
      h(
        "ul.undone",
        run.undone.slice(0, UNDONE_SHOWN).map((call) => h("li", h("code", call))),
        run.undone.length > UNDONE_SHOWN && h("li.dim", "The timeline has the rest."),
      ),
    ],
    run.next.length > 0 && [
      h("h3", "What to do"),
      h(
        "ul.next",
        run.next.map((step) => h("li", step.text, step.command && command(step.command))),
      ),
    ],
  );
}
