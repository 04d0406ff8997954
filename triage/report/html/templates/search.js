// Finds the threads that a query means.

const ID_QUERY = /^(?<word>thread|lwp|tid|id|rank|process|pid)?\s*#?(?<id>\d+)(?: of (?<outerWord>rank|process) (?<outerId>\d+))?$/;
const NUMBER = /^(?:0x[\da-f]+|\d+)$/;
const MOST_MARKED_NAMES = 50;

const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
const orNull = (result) => (result?.members.length ? result : null);

function hasId(thread, word, id) {
  if (word === "rank") return thread.process.rank === id;
  if (word === "process" || word === "pid") return thread.process.pid === id;
  if (thread.tid === id || (word === "thread" && thread.pthread === id)) return true;
  return thread.number === id && (!word || word === "thread");
}

// `thread 16` is not thread 160.
function byId({ word, id, outerWord, outerId }) {
  const members = threads.filter(
    (thread) => hasId(thread, word, Number(id)) && (!outerWord || hasId(thread, outerWord, Number(outerId))),
  );
  const digits = id.replace(/^0x0+/, "0x");
  return { members, inThread: new RegExp(`(?:${word ?? "id"} )?\\b${digits}\\b`, "gi"), inStack: null };
}

function layoutsWith(wanted) {
  const chosen = new Set(wanted);
  return layouts.map((runs) => runs.some((run) => run.rows.some((row) => chosen.has(row.call))));
}

// A number is only found whole, since an id that merely begins so is another thread's.
function byText(query) {
  const pattern = new RegExp(NUMBER.test(query) ? `\\b${query}\\b` : escaped(query), "gi");
  const has = (text) => holds(text, pattern);
  const inLayout = layoutsWith(calls.filter((call) => [call.name, call.short, call.path, call.source].some(has)));
  const inHeading = new Set(
    [...groups.values()].filter((g) => [g.state, g.doing.replaceAll("`", ""), g.place].some(has)),
  );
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

function bySymbol(symbol) {
  const fits = (name) => name === symbol || name.endsWith(`::${symbol}`) || name.endsWith(`.${symbol}`);
  const matching = symbol ? calls.filter((call) => fits((call.bare ??= bareName(call.name)))) : [];
  const inLayout = layoutsWith(matching);
  const members = threads.filter((thread) => inLayout[thread.own?.layout ?? thread.group.layout]);
  const names = [...new Set(matching.map((call) => escaped(call.short)))].slice(0, MOST_MARKED_NAMES);
  return { members, inThread: null, inStack: names.length ? new RegExp(names.join("|"), "gi") : null };
}

function matchesOf(query) {
  const id = query.match(ID_QUERY)?.groups;
  if (id?.word) return byId(id);
  const exact = orNull(id && byId(id)) ?? orNull(byText(query));
  if (exact) return exact;
  const header = headerIn(query);
  return header ? byId(header) : bySymbol(symbolIn(query));
}

const holds = (text, pattern) => pattern !== null && text.search(pattern) >= 0;

// The matching threads of each group, and the patterns to mark.
function searchFor(text) {
  const query = text.trim().toLowerCase();
  if (!query) {
    const byGroup = new Map([...groups.values()].map((group) => [group, group.threads]));
    return { query, byGroup, members: threads, inThread: null, inStack: null };
  }
  const result = matchesOf(query);
  const byGroup = new Map([...groups.values()].map((group) => [group, []]));
  for (const thread of result.members) byGroup.get(thread.group).push(thread);
  return { query, byGroup, ...result };
}
