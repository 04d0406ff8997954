"use strict";
// The threads and their stacks, as roster.py and stacks.py packed them.

const data = JSON.parse(document.getElementById("data").content.textContent);
const { roster, stacks } = data;
const { texts } = stacks;

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function unpacked(steps) {
  const values = [];
  let value = 0;
  for (const item of steps) {
    const [step, count] = Array.isArray(item) ? item : [item, 1];
    for (let n = 0; n < count; n++) values.push((value += step) < 0 ? null : value);
  }
  return values;
}

const calls = stacks.calls.map((fields) => {
  const [short, name, place, path, source, tags] = fields.map((field) => texts[field]);
  return { short, name, place, path, source, tags };
});

const layouts = stacks.layouts.map((runs) => {
  let position = 0;
  return runs.map(([kind, start, length, turn, turns, skipped, rows]) => ({
    kind, start, length, turn, turns, skipped,
    rows: rows.map(([index, number, call]) => ({ index, number, call: calls[call], position: position++ })),
  }));
});

const groups = new Map(
  Object.entries(stacks.groups).map(([key, [title, state, doing, place, difference, size, layout, uniform]]) => [
    Number(key),
    {
      key, state, size, layout, uniform, threads: [],
      title: texts[title], doing: texts[doing], place: texts[place], difference: texts[difference],
    },
  ]),
);
// Threads whose stacks did not fit can still be found.
const overflow = { key: "rest", state: "", doing: "", place: "", difference: "", layout: null, threads: [] };

const threads = (() => {
  const [process, index, number, tid, pthread, tasks, name] = [
    roster.process, roster.index, roster.number, roster.tid, roster.pthread, roster.tasks, roster.name,
  ].map(unpacked);
  const processes = new Map(
    Object.entries(roster.processes).map(([key, [label, pid, rank, host]]) => [
      Number(key), { key, label, pid, rank, host },
    ]),
  );
  return roster.group.map((group, n) => ({
    process: processes.get(process[n]), index: index[n], tid: tid[n], pthread: pthread[n],
    number: tasks[n] ? null : (number[n] ?? tid[n] ?? index[n] + 1),
    tasks: tasks[n], name: roster.names[name[n]], group: groups.get(group) ?? overflow,
  }));
})();
for (const thread of threads) thread.group.threads.push(thread);
if (overflow.threads.length) {
  overflow.title = `${counted(overflow.threads.length, "more thread")}, whose stacks did not fit`;
  overflow.size = 1;
  groups.set(-1, overflow);
}

const keyOf = (thread) => `${thread.process.key}.${thread.index}`;
const addressOf = (thread) => `#thread=${keyOf(thread)}`;

function threadAt(key) {
  const [process, index] = String(key).split(".");
  return threads.find((thread) => thread.index === Number(index) && thread.process.key === process);
}

const ownData = new Map(
  Object.entries(stacks.members).map(([key, [layout, values, notes]]) => [key, {
    layout,
    values: values.map((value) => texts[value]),
    notes: notes.map(([index, text, source]) => ({ index, text: texts[text], source: texts[source] })),
  }]),
);
for (const thread of threads) thread.own = ownData.get(keyOf(thread));

const lacksValues = (thread) => !thread.own && !thread.group.uniform && thread.group !== overflow;
const runsOf = (thread) => layouts[thread.own?.layout ?? thread.group.layout] ?? [];

// As in the rest of the report: `thread 3 of rank 1`, `task inbound`.
function labelOf(thread) {
  const task = thread.name.startsWith("Task-") ? thread.name : `task ${thread.name || "?"}`;
  const label = thread.tasks ? task : `thread ${thread.number}`;
  return roster.several_processes ? `${label} of ${thread.process.label}` : label;
}

function descriptionOf(thread) {
  const { process } = thread;
  let text = labelOf(thread).replace(/^t/, "T");
  if (thread.name && !thread.tasks) text += ` "${thread.name}"`;
  if (thread.tid !== null) text += ` · id ${thread.tid}`;
  if (thread.pthread !== null) text += ` · 0x${thread.pthread.toString(16)}`;
  if (process.rank !== null && !roster.several_processes) text += ` · rank ${process.rank}`;
  if (process.pid !== null && !text.includes(`process ${process.pid}`)) text += ` · process ${process.pid}`;
  return process.host && !text.includes(` on ${process.host}`) ? `${text} on ${process.host}` : text;
}

function actorsCounted(members) {
  const tasks = members.reduce((sum, thread) => sum + thread.tasks, 0);
  const others = members.filter((thread) => !thread.tasks).length;
  const parts = [(others || !tasks) && counted(others, "thread"), tasks && counted(tasks, "task")];
  return parts.filter(Boolean).join(" and ");
}
