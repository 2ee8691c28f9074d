// This module shows a command that can be copied with one click.

import { h } from "./dom.js";

export function command(text) {
  const copy = async ({ currentTarget: button }) => {
    await navigator.clipboard.writeText(text);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  };
  return h(
    "div.copyable",
    h("code.command", text),
    navigator.clipboard && h("button.quiet", { onclick: copy }, "Copy"),
  );
}
