// Finds the threads that a query means.

const ID_QUERY = /^(thread|lwp|tid|id|rank|process|pid)?\s*#?(\d+)(?: of (rank|process) (\d+))?$/;

function hasId(thread, word, id) {
  if (word === "rank") return thread.process.rank === id;
  if (word === "process" || word === "pid") return thread.process.pid === id;
  return thread.tid === id || (thread.number === id && (!word || word === "thread"));
}

// `thread 16` is not thread 160. A bare number that is nobody's id is looked for as text.
function byId(query) {
  const [, word, id, outerWord, outerId] = query.match(ID_QUERY) ?? [];
  if (id === undefined) return null;
  const members = threads.filter(
    (thread) => hasId(thread, word, Number(id)) && (!outerWord || hasId(thread, outerWord, Number(outerId))),
  );
  if (!members.length) return null;
  return { members, inThread: new RegExp(`(?:${word ?? "id"} )?\\b${id}\\b`, "gi"), inStack: null };
}

function byText(query) {
  const pattern = new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
  const has = (text) => holds(text, pattern);
  const found = new Set(calls.filter((call) => [call.name, call.short, call.path, call.source].some(has)));
  const inLayout = layouts.map((runs) => runs.some((run) => run.rows.some((row) => found.has(row.call))));
  const inHeading = new Set([...groups.values()].filter((g) => [g.state, g.doing, g.place].some(has)));
  const members = threads.filter(
    (thread) =>
      inHeading.has(thread.group) ||
      inLayout[thread.own?.layout ?? thread.group.layout] ||
      has((thread.description ??= descriptionOf(thread))) ||
      thread.own?.values.some(has) ||
      thread.own?.notes.some((note) => has(note.text) || has(note.source)),
  );
  return { members, inThread: pattern, inStack: pattern };
}

const holds = (text, pattern) => pattern !== null && text.search(pattern) >= 0;

// The matching threads of each group, and the patterns to mark.
function searchFor(text) {
  const query = text.trim().toLowerCase();
  if (!query) {
    const byGroup = new Map([...groups.values()].map((group) => [group, group.threads]));
    return { query, byGroup, members: threads, inThread: null, inStack: null };
  }
  const asksForId = /^(thread|rank) \d+$/.test(query);
  const result = byId(query) ?? (asksForId ? { members: [], inThread: null, inStack: null } : byText(query));
  const byGroup = new Map([...groups.values()].map((group) => [group, []]));
  for (const thread of result.members) byGroup.get(thread.group).push(thread);
  return { query, byGroup, ...result };
}
