// This module applies the system's light or dark theme until the user chooses one.

import { readStored, writeStored } from "./storage.js";

export function setUpThemeButton(button) {
  let chosen = readStored("theme");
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
    writeStored("theme", chosen);
    apply();
  };
  system.onchange = apply;
  apply();
}
