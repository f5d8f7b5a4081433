// Every page reads well without this. It adds the theme, the keys, copying and live updates.
const root = document.documentElement;
const all = (selector) => [...document.querySelectorAll(selector)];

try {
  if (localStorage.theme) root.dataset.theme = localStorage.theme;
} catch {} // a file may have no storage

function switchTheme() {
  const isDark = root.dataset.theme
    ? root.dataset.theme === "dark"
    : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = isDark ? "light" : "dark";
  try {
    localStorage.theme = root.dataset.theme;
  } catch {}
}

async function copy(button) {
  await navigator.clipboard.writeText(button.previousElementSibling.textContent);
  button.textContent = "Copied";
}

function move(by) {
  const stops = all(".stop").filter((stop) => !stop.closest("details:not([open])"));
  const next = stops[stops.indexOf(document.activeElement) + by] ?? stops.at(by > 0 ? 0 : -1);
  next?.focus();
  next?.scrollIntoView({ block: "center" });
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  const folded = target?.closest("details");
  if (folded) folded.open = true;
  target?.scrollIntoView();
}

async function follow() {
  const main = document.querySelector("main");
  if (!main.dataset.version) return;
  try {
    const response = await fetch(`${location.pathname}${location.search}&since=${main.dataset.version}`);
    if (response.status === 200) {
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      swap(main, fresh.querySelector("main"));
    }
  } catch {} // the viewer may be started again
  setTimeout(follow, 700);
}

// What was open stays open, and a reader who is at the end stays at the end.
function swap(main, fresh) {
  const opened = all("details").map((details) => details.open);
  const focused = all(".stop").indexOf(document.activeElement);
  const atEnd = scrollY > 0 && innerHeight + scrollY >= root.scrollHeight - 40;
  main.replaceWith(fresh);
  all("details").forEach((details, place) => (details.open = opened[place] ?? details.open));
  all(".stop")[focused]?.focus({ preventScroll: true });
  if (atEnd) scrollTo(0, root.scrollHeight);
}

addEventListener("click", ({ target }) => {
  if (target.id === "theme") switchTheme();
  if (target.matches(".copy")) copy(target);
});

addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  const search = document.querySelector("[type=search]");
  if (event.key === "j") move(1);
  if (event.key === "k") move(-1);
  if (event.key === "/" && search) {
    event.preventDefault();
    search.focus();
  }
});

addEventListener("hashchange", reveal);
reveal();
follow();
