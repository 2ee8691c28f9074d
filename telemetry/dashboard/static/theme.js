// Light or dark: the system's choice, until the reader makes one.

export function offerThemes(button) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const current = () => localStorage.getItem("theme") ?? (system.matches ? "dark" : "light");
  const other = () => (current() === "dark" ? "light" : "dark");
  function apply() {
    document.documentElement.style.colorScheme = current();
    button.textContent = other() === "dark" ? "Dark" : "Light";
    button.ariaLabel = `Use the ${other()} theme`;
  }
  button.onclick = () => {
    localStorage.setItem("theme", other());
    apply();
  };
  system.onchange = apply;
  apply();
}
