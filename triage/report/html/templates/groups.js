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
  const where = matching.length ? `, in ${counted(matching.length, "stack")}` : "";
  const count = `${actorsCounted(found.members)} of ${total.toLocaleString("en")}${where}`;
  document.getElementById("matches").textContent = found.query ? count : "";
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
    element("span", "", group.size > 1 && "· each ", marked(group.doing, found.inStack)), " ",
    element("code", "", marked(group.place, found.inStack)),
  ];
  const open = choices()[group.key] ?? view.unfolded ?? openAtFirst;
  const made = fold(`group ${group.state}`, summary, open, () => [groupBody(group)], (now) => {
    const isShown = view.thread && threadAt(view.thread)?.group === group;
    if (now || isShown) point(now ? pickedIn(group) : null);
    choose(group.key, now);
  });
  made.id = `g${group.key}`;
  return made;
}

function groupBody(group) {
  const thread = pickedIn(group);
  const body = element("div", "");
  const redraw = (focus) => {
    save();
    const other = groupBody(group);
    body.replaceWith(other);
    other.querySelector(focus).focus({ preventScroll: true });
  };
  const who = element(
    "p", "who",
    element("span", "", marked(descriptionOf(thread), found.inThread)),
    group !== overflow && button("Copy stack", (pressed) => copy(stackText(thread), pressed)),
  );
  const lack = lackOf(thread);
  const picker = group.threads.length > 1 ? membersElement(group, thread, redraw) : "";
  body.append(picker, who, lack && element("p", "lack", lack), stackElement(thread));
  return body;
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
  return element("p", "members", buttons, rest > 0 && more);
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
