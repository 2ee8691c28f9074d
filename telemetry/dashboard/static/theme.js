// Light or dark: the system's choice, until the reader makes one.

import { recall, remember } from "./storage.js";

export function offerThemes(button) {
  let chosen = recall("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const current = () => chosen ?? (system.matches ? "dark" : "light");
  const other = () => (current() === "dark" ? "light" : "dark");
  function apply() {
    document.documentElement.style.colorScheme = current();
    button.textContent = other() === "dark" ? "Dark" : "Light";
    button.ariaLabel = `Use the ${other()} theme`;
  }
  button.onclick = () => {
    chosen = other();
    remember("theme", chosen);
    apply();
  };
  system.onchange = apply;
  apply();
}
