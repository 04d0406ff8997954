const root = document.documentElement;
const search = document.getElementById("search");
const groups = [...document.querySelectorAll(".group")];
const openedBySearch = new Set();

function openAround(element, opened) {
  for (let fold = element.closest("details"); fold; fold = fold.parentElement.closest("details")) {
    if (!fold.open) opened?.add(fold);
    fold.open = true;
  }
}

function filter() {
  const query = search.value.trim().toLowerCase();
  const holds = (element) => element.textContent.toLowerCase().includes(query);
  for (const fold of openedBySearch) fold.open = false;
  openedBySearch.clear();
  for (const frame of document.querySelectorAll(".match")) frame.classList.remove("match");
  let shown = 0;
  for (const group of groups) {
    group.hidden = !holds(group);
    if (group.hidden || !query) continue;
    shown += 1;
    for (const frame of [...group.querySelectorAll(".frame")].filter(holds)) {
      frame.classList.add("match");
      if (shown <= 30) openAround(frame, openedBySearch);
    }
  }
  document.getElementById("matches").textContent = query ? `${shown} of ${groups.length} stacks` : "";
}

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target?.closest(".group")) return;
  if (search.value) {
    search.value = "";
    filter();
  }
  openAround(target);
  target.scrollIntoView({ block: "start" });
  (target.matches("details") ? target.firstElementChild : target).focus({ preventScroll: true });
}

search.addEventListener("input", filter);
addEventListener("hashchange", () => reveal(location.hash));
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#g']");
  if (link) reveal(link.getAttribute("href"));
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
document.getElementById("unfold").addEventListener("click", ({ target }) => {
  const open = target.getAttribute("aria-pressed") === "false";
  target.setAttribute("aria-pressed", open);
  target.textContent = open ? "Fold all" : "Unfold all";
  for (const fold of document.querySelectorAll(".group, .fold")) fold.open = open;
});
document.getElementById("theme").addEventListener("click", () => {
  const dark = matchMedia("(prefers-color-scheme: dark)").matches;
  const current = root.style.colorScheme || (dark ? "dark" : "light");
  root.style.colorScheme = current === "dark" ? "light" : "dark";
});
reveal(location.hash);
