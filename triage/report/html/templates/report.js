// The page is drawn from `view`, which is kept in the history entry: Back and a reload restore it.

const root = document.documentElement;
const search = document.getElementById("search");
const unfold = document.getElementById("unfold");
const fixedFolds = [...document.querySelectorAll("details")];
const fixedLinks = [...document.querySelectorAll("a")];

let view = {
  query: "",
  thread: null, // with `frame` and `why`: what the address points to
  frame: null,
  why: null,
  picked: {}, // a member, by group
  unfolded: null, // true or false once the button has been used
  folds: {}, // what was opened or closed by hand
  foldsInSearch: {}, // the same, for as long as the query stays
  fixedFolds: [],
  groups: GROUPS_AT_ONCE,
  scroll: 0,
  link: null, // the one that was followed from here
};
let found;

const choices = () => (found.query ? view.foldsInSearch : view.folds);

function choose(key, value) {
  choices()[key] = value;
  save();
}

function point(thread, frame = null, why = null) {
  Object.assign(view, { thread: thread && keyOf(thread), frame, why });
  if (thread) view.picked[thread.group.key] = view.thread;
}

function save() {
  view.scroll = scrollY;
  view.fixedFolds = fixedFolds.map((each) => each.open);
  const fields = { thread: view.thread, frame: view.frame, why: view.why, q: view.query || null };
  const hash = String(new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== null)));
  const section = location.hash.includes("=") ? "" : location.hash;
  try {
    history.replaceState(view, "", location.href.split("#")[0] + (hash ? `#${hash}` : section));
  } catch {
    // A browser may ration these; the next one saves everything.
  }
}

function draw() {
  found = searchFor(view.query);
  if (search.value !== view.query) search.value = view.query;
  unfold.setAttribute("aria-pressed", view.unfolded === true);
  unfold.textContent = view.unfolded ? "Fold all" : "Unfold all";
  fixedFolds.forEach((each, n) => (each.open = view.fixedFolds[n] ?? false));
  drawGroups();
}

// Shows what the address names, and leaves the rest as it is.
function follow() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const number = (name) => (/^\d+$/.test(fields.get(name)) ? Number(fields.get(name)) : null);
  const thread = fields.has("thread") ? threadAt(fields.get("thread")) : null;
  view.link = null;
  if (location.hash.includes("=")) {
    Object.assign(view, { query: fields.get("q") ?? "", foldsInSearch: {} });
    if (thread && !searchFor(view.query).members.includes(thread)) view.query = "";
    point(thread ?? null, number("frame"), number("why"));
  }
  if (thread) {
    const folds = view.query ? view.foldsInSearch : view.folds;
    for (const run of runsOf(thread)) delete folds[foldKey(thread, run)];
    folds[thread.group.key] = true;
  }
  draw();
  if (thread) {
    const group = document.getElementById(`g${thread.group.key}`);
    const frame = group.querySelector(".target");
    (frame ?? group).scrollIntoView();
    (frame ?? group.firstChild).focus({ preventScroll: true });
  } else if (location.hash) {
    if (fields.has("thread")) document.getElementById("matches").textContent = "That thread is not in this page.";
    (document.getElementById(location.hash.slice(1)) ?? document.getElementById("threads")).scrollIntoView();
  }
  save();
}

function arrive() {
  if (!history.state?.folds) return follow();
  view = history.state;
  draw();
  scrollTo(0, view.scroll);
  fixedLinks[view.link]?.focus({ preventScroll: true });
}

async function copy(text, pressed) {
  let done = true;
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // Over plain HTTP there is only the older way.
    const write = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", write);
    done = document.execCommand("copy");
    document.removeEventListener("copy", write);
  }
  pressed.dataset.label ??= pressed.textContent;
  pressed.textContent = done ? "Copied" : "The browser refused";
  setTimeout(() => (pressed.textContent = pressed.dataset.label), 1500);
}

// The theme is the reader's, not a history entry's: Back leaves it alone.
function setTheme(theme) {
  try {
    if (theme) localStorage.setItem("triage-theme", theme);
    theme ??= localStorage.getItem("triage-theme");
  } catch {
    // Storage is off, so the choice lasts until a reload.
  }
  if (theme) root.dataset.theme = theme;
}

search.addEventListener("input", () => {
  Object.assign(view, { query: search.value, foldsInSearch: {}, unfolded: view.unfolded || null });
  point(null);
  draw();
  save();
});
unfold.addEventListener("click", () => {
  Object.assign(view, { unfolded: !view.unfolded, folds: {}, foldsInSearch: {} });
  if (!view.unfolded) point(null);
  draw();
  save();
});
document.getElementById("copy").addEventListener("click", ({ target }) => copy(data.markdown, target));
document.getElementById("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  setTheme((root.dataset.theme ?? system) === "dark" ? "light" : "dark");
});
// A link scrolls the page, so the rest of a double click would land on whatever is there now.
let hasJustFollowed = false;
for (const type of ["mousedown", "click"]) {
  const dropRepeat = (event) => {
    if (event.detail <= 1) hasJustFollowed = false;
    if (!hasJustFollowed) return;
    event.preventDefault();
    event.stopPropagation();
  };
  document.addEventListener(type, dropRepeat, { capture: true });
}
document.addEventListener("click", (event) => {
  const followed = event.target.closest("a[href^='#']");
  if (!followed || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  hasJustFollowed = true;
  view.link = fixedLinks.indexOf(followed);
  save();
  history.pushState(null, "", location.href.split("#")[0] + followed.getAttribute("href"));
  follow();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
for (const each of fixedFolds) each.addEventListener("toggle", save);
let pendingSave;
addEventListener("scroll", () => {
  clearTimeout(pendingSave);
  pendingSave = setTimeout(save, 200);
});
addEventListener("beforeunload", save);
addEventListener("popstate", arrive);

history.scrollRestoration = "manual";
document.getElementById("limits").textContent = limitsText();
setTheme(null);
arrive();
