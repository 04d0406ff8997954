"""What a wait-for graph shows, and where each of its boxes and arrows leads."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from triage.model.diagnosis import Diagnosis, Edge, Resource, ThreadRef
from triage.model.kinds import LOCKS, TRAITS
from triage.names import actors_counted, capitalised, short_function, shorten, thread_label
from triage.report import wording
from triage.report.html import layout
from triage.report.html.layout import Arrow, Node
from triage.report.html.links import Links

_MOST_RESOURCES, _LONGEST_LINE = 24, 26
_HELD = LOCKS - {"guard", "once"} | {"gil"}


@dataclass
class Drawing:
    wide: layout.Layout
    narrow: layout.Layout


@dataclass
class Artist:
    diagnosis: Diagnosis
    links: Links
    place: Callable[[ThreadRef], int]  # the frame that best says where a thread is

    def draw(self, threads: Sequence[ThreadRef], resources: Sequence[Resource]) -> Drawing | None:
        """`threads` are drawn one by one, and the other waiters of a resource as one queue."""
        drawn = set(threads)
        resources = [
            resource
            for resource in resources
            if not drawn or any(e.thread in drawn for e in (*resource.holders, *resource.waiters))
        ][:_MOST_RESOURCES]
        sites = {e.thread: e.frame for r in resources for e in r.waiters if e.thread in drawn}
        nodes = {ref: self._thread_node(ref, sites.get(ref)) for ref in threads}
        arrows: list[Arrow] = []
        queues: list[Arrow] = []
        for resource in resources:
            waiters = [edge for edge in resource.waiters if edge.thread in nodes]
            holders = [edge for edge in resource.holders if edge.thread in nodes]
            rest = [edge for edge in resource.waiters if edge.thread not in nodes]
            if resource.kind == "join" and len(holders) == 1 and waiters:
                arrows += [self._join(nodes, waiter, holders[0]) for waiter in waiters]
                continue
            if not (waiters or holders or rest):
                continue
            node = _resource_node(resource)
            waits = [self._wait(nodes[edge.thread], node, resource, edge) for edge in waiters]
            holds = []
            if holders:  # of several, draw the one that continues the ring
                holder = min(holders, key=lambda edge: _after(threads, waiters, edge))
                holds = [self._hold(node, nodes[holder.thread], resource, holder, len(holders))]
            behind = [self._queue(node, resource, rest, bool(waiters))] if rest else []
            node.href = [*holds, *waits, *behind][0].href
            arrows += [*waits, *holds]
            (queues if waiters else arrows).extend(behind)
        if not arrows:
            return None
        return Drawing(layout.wide(arrows, queues), layout.narrow(arrows, queues))

    def _thread_node(self, ref: ThreadRef, site: int | None) -> Node:
        thread = self.diagnosis.thread(ref)
        site = self.place(ref) if site is None else site
        if 0 <= site < len(thread.frames):
            detail = short_function(thread.frames[site], 27)
        else:
            detail = shorten(thread.name or "", 27)
        title = shorten(capitalised(self._who(ref)), 26)
        return Node("thread", title, detail, self.links.to(ref, site))

    def _wait(self, source: Node, target: Node, resource: Resource, edge: Edge) -> Arrow:
        claim = f"{self._who(edge.thread)} waits for {resource.name}"
        return self._arrow(source, target, "waits for", edge, claim)

    def _join(self, nodes: dict[ThreadRef, Node], waiter: Edge, joined: Edge) -> Arrow:
        claim = f"{self._who(waiter.thread)} joins {self._who(joined.thread)}"
        edge = Edge(waiter.thread, joined.basis, joined.reason, waiter.frame)
        return self._arrow(nodes[waiter.thread], nodes[joined.thread], "joins", edge, claim)

    def _hold(
        self, source: Node, target: Node, held: Resource, edge: Edge, candidates: int
    ) -> Arrow:
        label, verb = "needs", "could end the wait for"
        if held.kind in _HELD:
            label, verb = ("may be held by", "may hold") if candidates > 1 else ("held by", "holds")
        elif held.kind in ("guard", "once"):
            label, verb = (
                ("may be built by", "may build") if candidates > 1 else ("built by", "builds")
            )
        elif candidates > 1:
            label = "may need"
        claim = f"{self._who(edge.thread)} {verb} {held.name}"
        return self._arrow(source, target, label, edge, claim)

    def _queue(self, target: Node, resource: Resource, edges: list[Edge], more: bool) -> Arrow:
        first, threads = edges[0], (self.diagnosis.thread(edge.thread) for edge in edges)
        node = self._thread_node(first.thread, first.frame)
        title = shorten(actors_counted(threads, "more " * more), 26) if edges[1:] else node.title
        queue = Node("queue", title, "queued" if more else node.detail, node.href)
        arrow = self._wait(queue, target, resource, first)
        arrow.label = "wait for" if edges[1:] else "waits for"
        return arrow

    def _arrow(self, source: Node, target: Node, label: str, edge: Edge, claim: str) -> Arrow:
        reason = f"{edge.basis.capitalize()}: {claim}; {edge.reason}."
        # A clue may rest on the whole stack; the thread's place then stands for it.
        frame = self.place(edge.thread) if edge.frame is None else edge.frame
        href = self.links.to(edge.thread, frame, reason)
        return Arrow(source, target, label, edge.basis, reason, href)

    def _who(self, ref: ThreadRef) -> str:
        return thread_label(self.diagnosis.processes, ref)


def _after(threads: Sequence[ThreadRef], waiters: list[Edge], holder: Edge) -> int:
    start = threads.index(waiters[0].thread) if waiters else 0
    return (threads.index(holder.thread) - start - 1) % len(threads)


def _resource_node(resource: Resource) -> Node:
    name, _, address = wording.without_backticks(resource.name).partition(" at 0x")
    noun = TRAITS[resource.kind].noun
    if resource.kind == "guard":
        static = name.removeprefix("the static ").removeprefix("a static in ")
        return Node("resource", shorten(static, _LONGEST_LINE), "static's guard", href="")
    lines = textwrap.wrap(name, _LONGEST_LINE, break_long_words=False, break_on_hyphens=False)
    if lines[1:] and not address:
        first, rest = (shorten(each, _LONGEST_LINE) for each in (lines[0], " ".join(lines[1:])))
        return Node("resource", first, rest, href="", wraps=True)
    # Only a lock goes by a bare name, which may not say what it is.
    needs_noun = resource.kind in LOCKS and noun.lower() not in name.lower()
    detail = f"0x{address}" if address else noun if needs_noun else ""
    return Node("resource", shorten(name, _LONGEST_LINE), detail, href="")
