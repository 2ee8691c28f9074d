// The buttons under a request. It keeps its own state, so a refresh never loses what was typed.

import { draw, h } from "./dom.js";

const APPROVE = { action: "approve", label: "Approve", primary: true };
const EDIT = { action: "edit", label: "Edit", ask: "Arguments, as JSON", send: "Approve as edited" };
const REJECT = { action: "reject", label: "Reject", ask: "Reason, which the model is told", send: "Send rejection" };
const CHOICES = {
  approval: [APPROVE, EDIT, REJECT],
  plan: [APPROVE, { ...EDIT, ask: "The plan, as JSON" }, REJECT],
  question: [{ action: "answer", label: "Answer", primary: true, ask: "Your answer", send: "Send answer" }, REJECT],
  in_doubt: [
    { action: "done", label: "It happened", ask: "Its result, as JSON or text", send: "Record as done" },
    { action: "not_done", label: "It did not happen", warn: "The effect may then run again.", send: "Record as not done" },
  ],
};

export function decisionForm(request, decide) {
  const form = h("footer.decision", { "data-own": true });
  let chosen, error, busy;

  async function send({ action }) {
    if (busy) return;
    const text = form.querySelector("textarea")?.value ?? "";
    [busy, error] = [true, null];
    show();
    try {
      await decide({ run: request.run, request: request.id, action, text });
    } catch (refusal) {
      [busy, error] = [false, refusal.message];
      show();
    }
  }

  function choose(choice) {
    if (busy) return;
    [chosen, error] = [choice, null];
    show();
    form.querySelector("textarea, button").focus();
  }

  function show() {
    // The second half of a double click may land on another request that has just moved up.
    const button = (primary, label, act) =>
      h(primary ? "button.primary" : "button",
        { "data-key": label, "aria-disabled": busy && "true", onclick: (event) => event.detail < 2 && act() },
        label);
    const start = chosen?.action === "edit" ? request.editable : "";
    const rows = Math.min(start.split("\n").length + 1, 16);
    draw(form,
      chosen?.ask && h("label", chosen.ask, h("textarea", { "data-own": true, rows, spellcheck: "false" }, start)),
      chosen?.warn && h("p.dim", chosen.warn),
      error && h("p.bad", { role: "alert" }, error),
      h("div.buttons",
        chosen
          ? [button(true, chosen.send, () => send(chosen)), button(false, "Back", () => choose(null))]
          : CHOICES[request.kind].map((c) => button(c.primary, c.label, () => (c.send ? choose(c) : send(c)))),
        busy && h("span.dim", "Recording…")));
  }

  show();
  return form;
}
