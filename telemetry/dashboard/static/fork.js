// This module builds the form that forks a run at one of its calls.

import { command } from "./command.js";
import { draw, h } from "./dom.js";

const WHAT_IT_DOES =
  "A new run keeps what came before this call, and does the rest anew. Tools really run, except for a call that repeats an effect which either run has made.";

/** An exported page passes no `startFork`, so it shows only the command. */
export function forkSection(run, fork, startFork) {
  const canStart = startFork && fork.can_start;
  return h(
    "details.fork",
    { "data-key": `fork ${fork.at}` },
    h("summary", "Fork from here"),
    h("p.dim", WHAT_IT_DOES),
    canStart && forkForm((model) => startFork(run.id, fork.at, model)),
    canStart && h("p.dim", run.fork_carrier),
    command(fork.command),
  );
}

function forkForm(start) {
  const form = h("form.sending", { "data-own": true, onsubmit });
  const field = h("input", { type: "text", spellcheck: "false", placeholder: "openai:NAME" });
  const label = h("label", { "data-own": true }, "Another model (empty for the same)", field);
  let busy, error;

  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    [busy, error] = [true, null];
    show();
    error = await start(field.value).catch((refusal) => refusal.message);
    busy = false;
    show();
  }

  function show() {
    draw(
      form,
      label,
      error && h("p.bad", { role: "alert" }, error),
      h(
        "div.buttons",
        h("button.primary", { "aria-disabled": Boolean(busy) && "true" }, "Fork"),
        busy && h("span.dim", "Forking…"),
      ),
    );
  }

  show();
  return form;
}
