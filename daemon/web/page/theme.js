import { byId, fill } from "./dom.js";

/** Follows the system until the person chooses. */
export function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const current = () => localStorage.getItem("theme") ?? (system.matches ? "dark" : "light");
  const apply = () => {
    document.documentElement.dataset.theme = current();
    fill(byId("theme"), current() === "dark" ? "Light theme" : "Dark theme");
  };
  byId("theme").addEventListener("click", () => {
    localStorage.setItem("theme", current() === "dark" ? "light" : "dark");
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}
