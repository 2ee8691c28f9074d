// The buttons under a request. It keeps its own state, so a refresh never loses what was typed.

import { draw, h } from "./dom.js";
import { steadily } from "./lingering.js";

const PAUSE = 2000; // milliseconds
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
  interrupted: [{ action: "resume", label: "Resume", primary: true }],
};

/** A slip that the server would let through, or explain less well. A decision cannot be undone. */
function slipIn(text, action, request) {
  if (action === "answer" && !text.trim()) return "Type an answer, or go back and reject the question.";
  if (action !== "edit") return null;
  let edit;
  try {
    edit = JSON.parse(text); // only for its names: the text is sent as typed, so no number is rounded
  } catch (error) {
    return `This is not JSON. ${error.message}`;
  }
  const lost = Object.keys(JSON.parse(request.editable)).find((name) => !Object.hasOwn(edit ?? {}, name));
  return lost && `"${lost}" cannot be left out, since it would keep its old value. Give it a new one.`;
}

/** The form has `request`, `stage()`, `settle(isSettled)` and `pause()`, for lingering.js. */
export function decisionForm(request, { decide, decisionOn }) {
  // A key that is held down must not press the button that its first stroke brings up.
  const onkeydown = (event) => {
    if (event.repeat && event.target.tagName === "BUTTON" && event.key !== "Tab") event.preventDefault();
  };
  const form = h("footer.decision", { "data-own": true, onkeydown });
  let chosen, error, busy, sent, paused, outcome;
  let settled = false;
  const dismiss = () => form.isConnected && steadily(form.closest("main"), () => form.closest(".request").remove());

  async function send({ action }) {
    if (busy) return;
    const text = form.querySelector("textarea")?.value ?? "";
    error = slipIn(text, action, request);
    busy = !error;
    show();
    if (error) return;
    try {
      await decide({ run: request.run, request: request.id, action, text });
      sent = true;
      if (settled) dismiss();
    } catch (refusal) {
      [busy, error] = [false, refusal.message];
      show();
    }
  }

  function choose(choice) {
    if (busy) return;
    [chosen, error] = [choice, null];
    show();
    form.querySelector("textarea, .warning, button").focus();
  }

  function show() {
    // The second half of a double click may land on the button that the first half brought up.
    const button = (primary, label, act) =>
      h(primary ? "button.primary" : "button",
        { "data-key": label, "aria-disabled": Boolean(busy || paused) && "true", onclick: (event) => event.detail < 2 && !paused && act() },
        label);
    const start = chosen?.action === "edit" ? request.editable : "";
    const buttons = () => {
      if (settled && !busy) {
        return [h("b", { role: "status" }, `No longer open. ${outcome ?? ""}`), button(false, "Dismiss", dismiss)];
      }
      return chosen
        ? [button(true, chosen.send, () => send(chosen)), button(false, "Back", () => choose(null))]
        : CHOICES[request.kind].map((c) => button(c.primary, c.label, () => (c.send ? choose(c) : send(c))));
    };
    const rows = Math.min(start.split("\n").length + 1, 16);
    draw(form,
      chosen?.ask && h("label", chosen.ask, h("textarea", { "data-own": true, rows, spellcheck: "false", dir: start ? "ltr" : "auto" }, start)),
      chosen?.warn && h("p.dim.warning", { tabindex: -1 }, chosen.warn),
      error && h("p.bad", { role: "alert" }, error),
      h("div.buttons", buttons(), busy && h("span.dim", "Recording…")));
  }

  async function settle(isSettled) {
    if (settled === isSettled) return;
    settled = isSettled;
    show();
    if (!settled || sent) return;
    outcome = await decisionOn(request).catch(() => "Its run shows how it was settled.");
    show();
  }

  function pause() {
    clearTimeout(paused);
    paused = setTimeout(() => {
      paused = null;
      show();
    }, PAUSE);
    show();
  }

  show();
  const stage = () => (sent ? "sent" : chosen || error || busy ? "begun" : "untouched");
  return Object.assign(form, { request, stage, settle, pause });
}
