// This module builds the form with which a person approves, edits, rejects or answers a request.

import { draw, h } from "./dom.js";
import { draftOf, dropDraft } from "./drafts.js";
import { requestKey, updateAndPauseForms } from "./request_list.js";

const PAUSE_MS = 2000;
const APPROVE = { action: "approve", label: "Approve", primary: true };
const EDIT = {
  action: "edit",
  label: "Edit",
  fieldLabel: "Arguments, as JSON",
  send: "Approve as edited",
};
const REJECT = {
  action: "reject",
  label: "Reject",
  fieldLabel: "Reason, which the model is told",
  send: "Send rejection",
};
/**
 * These are the buttons for each kind of request. A choice with `send` has a second step, which
 * shows a text field (`fieldLabel`) or a `warning`, and a button with `send` as its label.
 */
const CHOICES = {
  approval: [APPROVE, EDIT, REJECT],
  plan: [APPROVE, { ...EDIT, fieldLabel: "The plan, as JSON" }, REJECT],
  question: [
    {
      action: "answer",
      label: "Answer",
      primary: true,
      fieldLabel: "Your answer",
      send: "Send answer",
    },
    REJECT,
  ],
  in_doubt: [
    {
      action: "done",
      label: "It happened",
      fieldLabel: "Its result, as JSON or text",
      send: "Record as done",
    },
    {
      action: "not_done",
      label: "It did not happen",
      warning: "The effect may then run again.",
      send: "Record as not done",
    },
  ],
  interrupted: [{ action: "resume", label: "Resume", primary: true }],
};

/**
 * Returns a message if the text has a mistake that the server would accept or explain poorly. It is
 * checked here because a decision cannot be undone.
 */
function inputError(text, action, request) {
  if (action === "answer" && !text.trim())
    return "Type an answer, or go back and reject the question.";
  if (action !== "edit") return null;
  let edit;
  try {
    // Only the keys of the parsed value are used. The text is sent as typed, so that large numbers
    // are not rounded.
    edit = JSON.parse(text);
  } catch (error) {
    return `This is not JSON. ${error.message}`;
  }
  const missingName = Object.keys(JSON.parse(request.editable)).find(
    (name) => !Object.hasOwn(edit ?? {}, name),
  );
  return (
    missingName &&
    `"${missingName}" cannot be left out, since it would keep its old value. Give it a new one.`
  );
}

/**
 * Returns the form element. It keeps its own state, so a refresh does not lose typed text. For
 * request_list.js it also has `request`, `stage()`, which tells how far the user has got,
 * `settle(isSettled)`, which marks the request as closed or open, and `pause()`, which disables the
 * buttons for a moment.
 */
export function decisionForm(request, { decide, fetchDecision }) {
  // Repeats of a held key are ignored, or they would press the button that appears next.
  const onkeydown = (event) => {
    if (event.repeat && event.target.tagName === "BUTTON" && event.key !== "Tab")
      event.preventDefault();
  };
  const form = h("footer.decision", { "data-own": true, onkeydown });
  const draft = draftOf(requestKey(request));
  let { chosen } = draft;
  let error, busy, sent, pauseTimer, outcome;
  let settled = false;
  const dismiss = () =>
    form.isConnected &&
    updateAndPauseForms(form.closest("main"), () => form.closest(".request").remove());

  async function send({ action }) {
    if (busy) return;
    const text = form.querySelector("textarea")?.value ?? "";
    error = inputError(text, action, request);
    busy = !error;
    show();
    if (error) return;
    try {
      await decide({ run: request.run, request: request.id, action, text });
      sent = true;
      dropDraft(requestKey(request));
      if (settled) dismiss();
    } catch (refusal) {
      [busy, error] = [false, refusal.message];
      show();
    }
  }

  function choose(choice) {
    if (busy) return;
    [chosen, error] = [choice, null];
    Object.assign(draft, { chosen, text: undefined });
    show();
    form.querySelector("textarea, .warning, button").focus();
  }

  function show() {
    // The second click of a double click is ignored, as it may hit a button that just appeared.
    const button = (primary, label, onPress) =>
      h(
        primary ? "button.primary" : "button",
        {
          "data-key": label,
          "aria-disabled": Boolean(busy || pauseTimer) && "true",
          onclick: (event) => event.detail < 2 && !pauseTimer && onPress(),
        },
        label,
      );
    const initialText = chosen?.action === "edit" ? request.editable : "";
    const buttons = () => {
      if (settled && !busy) {
        return [
          h("b", { role: "status" }, `No longer open. ${outcome ?? ""}`),
          button(false, "Dismiss", dismiss),
        ];
      }
      return chosen
        ? [button(true, chosen.send, () => send(chosen)), button(false, "Back", () => choose(null))]
        : CHOICES[request.kind].map((c) =>
            button(c.primary, c.label, () => (c.send ? choose(c) : send(c))),
          );
    };
    const rows = Math.min(initialText.split("\n").length + 1, 16);
    draw(
      form,
      chosen?.fieldLabel &&
        h(
          "label",
          chosen.fieldLabel,
          h(
            "textarea",
            {
              "data-own": true,
              rows,
              spellcheck: "false",
              dir: initialText ? "ltr" : "auto",
              oninput: ({ target }) => (draft.text = target.value),
            },
            draft.text ?? initialText,
          ),
        ),
      chosen?.warning && h("p.dim.warning", { tabindex: -1 }, chosen.warning),
      error && h("p.bad", { role: "alert" }, error),
      h("div.buttons", buttons(), busy && h("span.dim", "Recording…")),
    );
  }

  async function settle(isSettled) {
    if (settled === isSettled) return;
    settled = isSettled;
    show();
    if (!settled || sent) return;
    outcome = await fetchDecision(request).catch(() => "Its run shows how it was settled.");
    show();
  }

  function pause() {
    clearTimeout(pauseTimer);
    pauseTimer = setTimeout(() => {
      pauseTimer = null;
      show();
    }, PAUSE_MS);
    show();
  }

  show();
  const stage = () => (sent ? "sent" : chosen || error || busy ? "begun" : "untouched");
  return Object.assign(form, { request, stage, settle, pause });
}
