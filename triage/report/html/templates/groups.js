// The list of groups, each with its members and the stack of the one that is picked.

const GROUPS_AT_ONCE = 250;
const MEMBERS_AT_FIRST = 24;
const MEMBERS_AT_ONCE = 400;
const OPEN_AT_FIRST = 6;
const OPEN_IN_A_SEARCH = 20;

function drawGroups() {
  const matching = [...found.byGroup].filter(([, members]) => members.length).map(([group]) => group);
  const target = view.thread && threadAt(view.thread)?.group;
  // Threads that the headline or the findings tell of are shown wherever they come in the list.
  const shown = matching.filter((group, n) => n < view.groups || group === target || isTold(group));
  const rest = matching.length - shown.length;
  const more = button(`Show more (${counted(rest, "stack")} to go)`, () => {
    view.groups += GROUPS_AT_ONCE;
    drawGroups();
    save();
  });
  document.getElementById("groups").replaceChildren(...shown.map(groupElement), rest ? more : "");
  markCurrent();
  const where = matching.length ? `, in ${counted(matching.length, "stack")}` : "";
  const count = `${actorsCounted(found.members)} of ${total.toLocaleString("en")}${where}`;
  document.getElementById("matches").textContent = found.query ? count : "";
}

// Marks the thread that the address points to.
function markCurrent() {
  document.querySelector(".group.current")?.classList.remove("current");
  const group = view.thread && threadAt(view.thread)?.group;
  if (group) document.getElementById(`g${group.key}`)?.classList.add("current");
}

const total = threads.reduce((sum, thread) => sum + (thread.tasks || 1), roster.unlisted);
const hasNotes = (group) => group.threads[0].own?.notes.length > 0;
const isTold = (group) => data.named.includes(group.key) || hasNotes(group);

function pickedIn(group) {
  const members = found.byGroup.get(group);
  const key = view.picked[group.key];
  return (key && members.find((thread) => keyOf(thread) === key)) || members[0];
}

function groupElement(group, position) {
  const isUrgent = ["stuck", "crashed"].includes(group.state) || hasNotes(group);
  const openAtFirst = found.query
    ? position < OPEN_IN_A_SEARCH
    : (isUrgent && position < OPEN_AT_FIRST) || (position === 0 && group.state !== "idle");
  const members = found.byGroup.get(group);
  const summary = [
    element("span", "state", marked(group.state, found.inStack)), " ",
    element("b", "", marked(group.title, group.size === 1 ? found.inThread : null)), " ",
    members.length < group.threads.length && [element("span", "tag", `${members.length.toLocaleString("en")} found`), " "],
    element("span", "", group.size > 1 && "· each ", prose(group.doing, found.inStack)), " ",
    element("code", "", marked(group.place, found.inStack)), " ",
    element("span", "difference", marked(group.difference, found.inStack)),
  ];
  const open = choices()[group.key] ?? view.unfolded ?? openAtFirst;
  const made = fold(`group ${group.state}`, summary, open, () => [groupBody(group)], (now) => {
    const isShown = view.thread && threadAt(view.thread)?.group === group;
    if (now || isShown) point(now ? pickedIn(group) : null);
    choose(group.key, now);
    markCurrent();
  });
  made.id = `g${group.key}`;
  return made;
}

function groupBody(group) {
  const thread = pickedIn(group);
  const body = element("div", "");
  const redraw = (focus) => {
    save();
    markCurrent();
    const { scrollTop } = body.querySelector(".members");
    const other = groupBody(group);
    body.replaceWith(other);
    other.querySelector(".members").scrollTop = scrollTop;
    const member = other.querySelector(focus);
    member.focus({ preventScroll: true });
    queueMicrotask(() => reveal(member)); // after the new list has revealed the picked one
  };
  const who = element(
    "p", "who",
    element("span", "", link(addressOf(thread), marked(descriptionOf(thread), found.inThread))),
    button("Copy link", (pressed) => copy(linkTo(thread), pressed)),
    group !== overflow && button("Copy stack", (pressed) => copy(stackText(thread), pressed)),
  );
  const lack = lackOf(thread);
  const picker = group.threads.length > 1 && membersElement(group, thread, redraw);
  body.append(element("div", "head", who, picker), lack && element("p", "lack", lack), stackElement(thread));
  return body;
}

function link(address, text) {
  const made = element("a", "", text);
  made.href = address;
  return made;
}

// It keeps the frame and the reason that are marked, and leaves out the search.
function linkTo(thread) {
  const marks = view.thread === keyOf(thread) ? ["frame", "why"].filter((name) => view[name] !== null) : [];
  const fields = marks.map((name) => `&${name}=${view[name]}`);
  return location.href.split("#")[0] + addressOf(thread) + fields.join("");
}

// Scrolls the list of members, and never the page.
function reveal(member) {
  const list = member.parentNode;
  const top = member.offsetTop;
  const isHidden = top < list.scrollTop || top + member.offsetHeight > list.scrollTop + list.clientHeight;
  if (isHidden) list.scrollTop = top - 2;
}

function lackOf(thread) {
  if (thread.group === overflow) return "Its stack did not fit in this page. The JSON report has it.";
  if (thread.tasks > 1) return `Not listed: ${counted(thread.tasks - 1, "more task")} with this stack.`;
  return lacksValues(thread) ? "Its arguments did not fit in this page. The JSON report has them." : "";
}

function membersElement(group, picked, redraw) {
  const members = found.byGroup.get(group);
  const key = `${group.key}:members`;
  const shown = members.slice(0, choices()[key] ?? MEMBERS_AT_FIRST);
  if (!shown.includes(picked)) shown.push(picked);
  const buttons = shown.map((thread) => {
    const isMain = roster.several_processes && thread.tid !== null && thread.tid === thread.process.pid;
    const made = button(isMain ? thread.process.label : labelOf(thread), () => {
      point(thread);
      redraw("[aria-pressed=true]");
    });
    made.setAttribute("aria-pressed", thread === picked);
    made.title = descriptionOf(thread);
    return made;
  });
  const rest = members.length - shown.length;
  const more = button(`${rest.toLocaleString("en")} more…`, () => {
    choices()[key] = shown.length + MEMBERS_AT_ONCE;
    redraw(`.members > :nth-child(${shown.length})`);
  });
  const isFiltered = members.length < group.threads.length;
  const all = link(addressOf(picked), `All ${group.threads.length.toLocaleString("en")} with this stack`);
  if (picked !== shown[0]) queueMicrotask(() => reveal(buttons[shown.indexOf(picked)]));
  return element("p", "members", buttons, rest > 0 && more, isFiltered && all);
}

function limitsText() {
  const stacksLeftOut = data.groupCount - Object.keys(stacks.groups).length;
  const bare = threads.filter(lacksValues).length;
  const parts = [
    stacksLeftOut && counted(stacksLeftOut, "stack"),
    bare && `the arguments of ${counted(bare, "thread")}`,
    roster.unlisted && `the ids and names of ${counted(roster.unlisted, "thread")}`,
  ].filter(Boolean);
  if (!parts.length) return "";
  return `To keep it small, this page and its search leave out ${parts.join("; ")}. The JSON report has everything.`;
}
