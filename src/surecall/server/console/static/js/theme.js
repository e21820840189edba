// Light or dark as the system has it, until the person chooses the other.

const NAME = "surecall theme";

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(NAME) ?? "system";
}

export function switchTheme() {
  if (localStorage.getItem(NAME)) localStorage.removeItem(NAME);
  else localStorage.setItem(NAME, matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark");
  applyTheme();
}
