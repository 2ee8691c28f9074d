// This module builds the card from which a person sends a signal that a workflow waits for.

import { draw, h } from "./dom.js";
import { draftOf } from "./drafts.js";
import { date } from "./format.js";

/** Returns the card. An exported page passes no `decide`, so its cards have no form. */
export function signalCard(run, { signal, until }, { decide }) {
  return h(
    "article.card.request.signal",
    { "data-key": `signal ${signal}`, "data-state": "waiting" },
    h(
      "header",
      h("span.pill", "Signal"),
      h("h2", "The run waits for ", h("code", signal)),
      until && h("small", `until ${date(until)}`),
    ),
    decide &&
      signalForm(draftOf(`${run.id} signal ${signal}`), (text) =>
        decide({ run: run.id, request: signal, action: "send", text }),
      ),
    decide && h("p.carrier", run.carrier),
  );
}

/** Returns the form. It keeps its own state, so a refresh does not lose typed text. */
function signalForm(draft, send) {
  const form = h("footer.sending", { "data-own": true });
  const field = h(
    "textarea",
    {
      "data-own": true,
      rows: 2,
      spellcheck: "false",
      dir: "ltr",
      oninput: () => (draft.text = field.value),
    },
    draft.text,
  );
  let busy, error;

  async function onclick(event) {
    // Each signal is kept, so the second click of a double click would send another.
    if (busy || event.detail > 1) return;
    [busy, error] = [true, null];
    show();
    try {
      await send(field.value.trim() || "null");
      draft.text = field.value = "";
    } catch (refusal) {
      error = refusal.message;
    }
    busy = false;
    show();
  }

  const label = h("label", { "data-own": true }, "Its value, as JSON (empty for none)", field);
  function show() {
    draw(
      form,
      label,
      error && h("p.bad", { role: "alert" }, error),
      h(
        "div.buttons",
        h("button.primary", { onclick, "aria-disabled": Boolean(busy) && "true" }, "Send signal"),
        busy && h("span.dim", "Sending…"),
      ),
    );
  }

  show();
  return form;
}
