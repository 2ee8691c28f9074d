// This module shows what a model was sent, with what is new since the agent's last call marked.

import { h } from "./dom.js";
import { clipped, counted } from "./format.js";

/** `parts` has the title and the text of each message, by its digest. */
export function promptSection({ prompt, no_prompt: why }, parts) {
  if (!prompt) return why && [h("h3", "Sent to the model"), h("p.dim.unsent", why)];
  const part = ([digest, isNew], index) => {
    const [title, text] = parts[digest];
    const isMarked = isNew && !prompt.is_first;
    // Tools and schemas are long and rarely the cause, so they start folded.
    const isOpen = isNew && title !== "tools" && title !== "schema";
    return h(
      "details.message",
      {
        "data-key": `${index} ${digest} ${isNew}`,
        "data-new": isMarked,
        "data-own": true,
        open: isOpen,
      },
      h(
        "summary",
        h("b", title),
        isMarked && h("span.pill", { "data-state": "running" }, "new"),
        h("span.excerpt", clipped(text, 120)),
      ),
      h("pre", text),
    );
  };
  return h(
    "section.prompt",
    { "aria-label": "Sent to the model" },
    h("h3", "Sent to the model"),
    prompt.requests > 1 &&
      h("p.dim", `This is the last of ${counted(prompt.requests, "request")}.`),
    prompt.parts.map(part),
  );
}
