// One thread's stack, as elements and as text. A dump's text only ever becomes text nodes.

const LONGEST_ARGUMENTS = 160;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.flat(2).filter(Boolean));
  return made;
}

function button(text, action) {
  const made = element("button", "", text);
  made.type = "button";
  made.addEventListener("click", () => action(made));
  return made;
}

function marked(text, pattern) {
  const parts = [];
  let end = 0;
  for (const match of pattern ? text.matchAll(pattern) : []) {
    parts.push(text.slice(end, match.index), element("mark", "", match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, text.slice(end)];
}

// A sentence, with what it quotes in backticks set as code.
function prose(text, pattern) {
  const pieces = text.split(/(?<!`)`([^`\s][^`]*)`(?!`)/);
  return pieces.flatMap((piece, n) => (n % 2 ? element("code", "", marked(piece, pattern)) : marked(piece, pattern)));
}

// Its content is made when it is first opened.
function fold(className, summary, open, content, onToggle) {
  const made = element("details", className, element("summary", "", summary));
  const fill = () => made.open && made.children.length === 1 && made.append(...content());
  made.open = open;
  made.addEventListener("toggle", fill);
  made.firstChild.addEventListener("click", (event) => {
    event.preventDefault(); // `toggle` comes late, and the address must change with the click
    if (event.detail === 2) return; // a double click would undo its own first half
    made.open = !made.open;
    fill();
    onToggle(made.open);
  });
  fill();
  return made;
}

const numberOf = (row) => (row.number === null ? "" : `#${row.number}`);
const valuesOf = (thread, row) => thread.own?.values[row.position] ?? "";
const skippedText = (run) => `${counted(run.skipped, "frame")} not in the dump`;
const foldKey = (thread, run) => `${thread.group.key}:run${run.start}`;
const turnOf = (run) => run.rows.filter((row) => run.turn.includes(row.index));
const extentOf = (run) => (run.turns ? counted(run.turns, "time") : counted(run.length, "frame"));

// A run's rows, with a sentence wherever frames did not fit in the page.
function* entriesOf(run) {
  const leftOut = (count) => `${counted(count, "frame")} left out of this page; the JSON report has all`;
  let next = run.start;
  for (const row of run.rows) {
    if (row.index > next) yield leftOut(row.index - next);
    yield row;
    next = row.index + 1;
  }
  if (next < run.start + run.length) yield leftOut(run.start + run.length - next);
}

// As in the Markdown report.
function foldedEntriesOf(run) {
  const those = run.turn.length === 1 ? "that frame" : `those ${run.turn.length} frames`;
  return [...turnOf(run), `${those}${run.turns ? "" : " in no fixed order,"} ${extentOf(run)} in all`];
}

function stackText(thread) {
  const lines = [descriptionOf(thread)];
  for (const run of runsOf(thread)) {
    if (run.skipped) lines.push(`… ${skippedText(run)}`);
    const isFolded = run.kind === "recursion" && !(choices()[foldKey(thread, run)] ?? view.unfolded);
    for (const row of isFolded ? foldedEntriesOf(run) : entriesOf(run)) {
      if (typeof row === "string") {
        lines.push(`… ${row}`);
        continue;
      }
      const values = lacksValues(thread) ? "…" : valuesOf(thread, row);
      lines.push(`${numberOf(row).padEnd(3)} ${row.call.name} (${values}) ${row.call.path}`.trimEnd());
    }
  }
  return `${lines.join("\n")}\n`;
}

function stackElement(thread) {
  const rowsOf = (run) =>
    [...entriesOf(run)].map((row) =>
      typeof row === "string" ? element("li", "gap", row) : frameElement(thread, row),
    );
  const items = runsOf(thread).map((run) => {
    const gap = run.skipped && element("li", "gap", skippedText(run));
    if (run.kind === "plain" || run.kind === "left out") return [gap, ...rowsOf(run)];
    const key = foldKey(thread, run);
    const hasTarget = run.rows.some((row) => isTarget(thread, row));
    // Every turn of a recursion matches alike, and its summary shows the first.
    const isHidden = run.kind === "runtime" || run.turn.length > 1 || !showsMatch(run.rows[0].call);
    const hasMatch = isHidden && run.rows.some((row) => rowMatches(thread, row));
    const open = choices()[key] ?? (hasTarget || (view.unfolded ?? hasMatch));
    const content = () => [element("ol", "", rowsOf(run))];
    const folded = fold(`fold ${run.kind}`, runSummary(run), open, content, (now) => choose(key, now));
    return [gap, element("li", "", folded)];
  });
  return element("ol", "stack", items);
}

const showsMatch = (call) => holds(call.short, found.inStack) || holds(call.place, found.inStack);
const isTarget = (thread, row) => view.thread === keyOf(thread) && view.frame === row.index;

function rowMatches(thread, row) {
  const { name, short, path, source } = row.call;
  return [name, short, path, source, valuesOf(thread, row)].some((text) => holds(text, found.inStack));
}

function runSummary(run) {
  const code = (row) => element("code", "", marked(row.call.short, found.inStack));
  if (run.kind === "runtime") return [`${counted(run.length, "runtime frame")} `, code(run.rows.at(-1))];
  const turn = turnOf(run);
  const separator = run.turns ? " < " : ", ";
  const names = turn.slice(0, 4).flatMap((row, n) => [n ? separator : "", code(row)]);
  const several = run.turns ? `${turn.length} frames,` : "in no fixed order,";
  const tail = turn.length === 1 ? marked(placeOfAll(run), found.inStack) : [several];
  const extent = element("b", "", extentOf(run));
  return ["recursion: ", ...names, turn.length > 4 ? `${separator}… ` : " ", ...tail, " ", extent];
}

// The file alone, if the function calls itself from several lines.
function placeOfAll(run) {
  const { place } = run.rows[0].call;
  return run.rows.every((row) => row.call.place === place) ? place : place.replace(/:\d+$/, "");
}

function frameElement(thread, row) {
  const { call } = row;
  const key = `${thread.group.key}:whole${row.index}`;
  const values = valuesOf(thread, row);
  const isCut = values.length > LONGEST_ARGUMENTS;
  const brief = [call.short, values.slice(0, LONGEST_ARGUMENTS) + (isCut ? "…" : ""), call.place];
  const isMatch = rowMatches(thread, row);
  const whole = choices()[key] ?? (isMatch && ![...brief, call.source].some((t) => holds(t, found.inStack)));
  const [name, shownValues, place] = whole ? [call.name, values, call.path] : brief;
  const mark = (text) => marked(text, found.inStack);
  const source = (text) => text && element("pre", "source", mark(text));
  const notes = thread.own?.notes.filter((note) => note.index === row.index) ?? [];
  const reason = isTarget(thread, row) && data.reasons[view.why];

  const nameElement = element("code", "name", mark(name));
  const made = element(
    "li", "frame",
    element("span", "index", numberOf(row)), " ", nameElement, " ",
    shownValues && [element("code", "arguments", "(", mark(shownValues), ")"), " "],
    element("span", "place", mark(place)),
    call.tags && call.tags.split(" ").flatMap((tag) => [" ", element("span", "tag", tag)]),
    notes.map((note) => [element("div", "note", prose(note.text, found.inStack)), source(note.source)]),
    !notes.some((note) => note.source === call.source) && source(call.source),
    reason && element("div", "why", prose(reason, null)),
  );
  made.tabIndex = -1;
  made.classList.toggle("decisive", notes.length > 0);
  made.classList.toggle("match", isMatch);
  made.classList.toggle("target", isTarget(thread, row));
  if (call.name !== call.short || isCut || call.path.replace(/^\w+ /, "") !== call.place) {
    asToggle(nameElement, whole, () => {
      choose(key, !whole);
      const other = frameElement(thread, row);
      made.replaceWith(other);
      other.querySelector(".name").focus();
    });
  }
  return made;
}

// A real button could neither wrap with the line nor be selected with it.
function asToggle(name, whole, toggle) {
  name.tabIndex = 0;
  name.title = whole ? "Shorten" : "Show the whole name, arguments and path";
  name.setAttribute("role", "button");
  name.setAttribute("aria-expanded", whole);
  name.addEventListener("click", () => {
    const isSelecting = !getSelection().isCollapsed && name.contains(getSelection().anchorNode);
    if (!isSelecting) toggle();
  });
  name.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    toggle();
  });
}
