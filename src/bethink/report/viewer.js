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
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

/** To the next stop after the focus, or after the place that a link led to. */
function move(by) {
  const stops = all(".stop").filter((stop) => !stop.closest("details:not([open])"));
  const from = document.activeElement === document.body ? document.querySelector(":target") : document.activeElement;
  const side = by > 0 ? Node.DOCUMENT_POSITION_FOLLOWING : Node.DOCUMENT_POSITION_PRECEDING;
  if (by < 0) stops.reverse();
  const next = stops.find((stop) => !from || from.compareDocumentPosition(stop) & side);
  next?.focus({ preventScroll: true });
  next?.scrollIntoView({ block: "center" });
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  const step = location.hash.match(/^#step-(\d+)$/)?.[1];
  const address = new URL(location);
  if (step && !target?.matches(".step") && address.pathname === "/run" && address.searchParams.get("around") !== step) {
    address.searchParams.set("around", step); // a long run's page has only some steps in full
    return location.replace(address);
  }
  for (let node = target; node; node = node.parentElement) if (node.tagName === "DETAILS") node.open = true;
  target?.scrollIntoView({ block: target.tagName === "MARK" ? "center" : "start" });
}

async function follow() {
  const main = document.querySelector("main");
  if (!main.dataset.version) return;
  try {
    const response = !document.hidden && (await fetch(`${location.pathname}${location.search}&since=${main.dataset.version}`));
    if (response.status === 200) {
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      const isAtEnd = scrollY > 0 && innerHeight + scrollY >= root.scrollHeight - 4;
      update(main, fresh.querySelector("main"));
      if (isAtEnd) scrollTo(scrollX, root.scrollHeight);
    }
  } catch {} // the viewer may be started again
  setTimeout(follow, 700);
}

/** Changes only what differs, so that focus, selection, scrolling and open folds all stay. */
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.data = fresh.data);
  if (old.matches(".step") && fresh.matches(".brief")) return; // an expanded step stays so
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    value === null ? old.removeAttribute(name) : old.setAttribute(name, value);
  }
  const key = (node) => node.id || `${node.nodeName} ${node.classList?.[0]}`;
  const unmatched = Map.groupBy([...old.childNodes], key);
  const pairs = [...fresh.childNodes].map((child) => [unmatched.get(key(child))?.shift(), child]);
  const left = new Set([...unmatched.values()].flat());
  for (const node of left) if (!node.matches?.(".step")) node.remove();
  let next = old.firstChild;
  for (const [match, child] of pairs) {
    while (left.has(next)) next = next.nextSibling;
    if (match && match === next) next = next.nextSibling;
    else old.insertBefore(match ?? child, next);
    if (match) update(match, child);
  }
}

addEventListener("click", ({ target }) => {
  if (target.id === "theme") switchTheme();
  if (target.matches(".copy")) copy(target);
});

addEventListener("keydown", (event) => {
  if (event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "j") move(1);
  if (event.key === "k") move(-1);
  if (event.key === "/" && document.querySelector("nav a")) {
    event.preventDefault();
    const search = document.querySelector("[type=search]");
    search ? search.focus() : location.assign("/#q");
  }
});

addEventListener("hashchange", reveal);
reveal();
follow();
